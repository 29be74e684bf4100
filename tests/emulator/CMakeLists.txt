# The CUDA back end, compiled by the C++ compiler into plug-ins that need no GPU.
find_package(Boost REQUIRED COMPONENTS context)
find_path(CUTE_INCLUDE cute/layout.hpp REQUIRED HINTS ${Python3_SITELIB}/cutlass_library/source/include)

add_library(emulator_core OBJECT cublas.cpp cufft.cpp fibers.cpp nccl.cpp pinned_reads.cpp runtime.cpp warp.cpp)
set_target_properties(emulator_core PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(emulator_core PUBLIC rfprint_options Boost::context)
target_include_directories(emulator_core BEFORE PUBLIC include)
target_include_directories(emulator_core SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_INCLUDE_DIRS}/cccl)
target_compile_definitions(emulator_core PUBLIC RFPRINT_CUDA_EMULATOR THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
target_compile_options(emulator_core PUBLIC -fno-strict-aliasing)

# Source file properties apply to this directory only, so other targets still use nvcc.
set_source_files_properties(${RFPRINT_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
# Thrust's host sort binds a reference to a null policy, which it never reads.
set_source_files_properties(${PROJECT_SOURCE_DIR}/kernels/cuda/algorithms.cu
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize=null)

# Adds the plug-in rfprint_emulator<suffix>, and a test that runs every */cuda test on it. Further
# arguments are sanitizer flags. They instrument the kernels but not emulator_core. The test program
# only links to the sanitizer's runtime, which must be loaded before the plug-in.
function(add_emulator suffix)
  set(name rfprint_emulator${suffix})
  # A shared library, so that a program can also link to its CUDA runtime functions.
  add_library(${name} SHARED ${RFPRINT_CUDA_SOURCES})
  target_link_options(${name} PRIVATE LINKER:-Bsymbolic-functions)
  add_executable(${name}_faults injected_faults.cpp)
  foreach(target ${name} ${name}_faults)
    target_link_libraries(${target} PRIVATE emulator_core)
    target_compile_options(${target} PRIVATE ${ARGN})
    target_link_options(${target} PRIVATE ${ARGN})
  endforeach()
  if(suffix)
    # Without instrumentation of the ring buffer's atomics, each copy from it would appear to race.
    add_executable(rfprint_tests${suffix} ${RFPRINT_RING_SOURCE})
    target_compile_options(rfprint_tests${suffix} PRIVATE ${ARGN})
    set_target_properties(${name} ${name}_faults rfprint_tests${suffix} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    target_link_libraries(rfprint_tests${suffix} PRIVATE rfprint_test_objects)
    target_link_options(rfprint_tests${suffix} PRIVATE ${ARGN} LINKER:--allow-multiple-definition)
  endif()
  # ThreadSanitizer supports neither high-entropy address randomization nor OpenMP's barriers.
  add_test(NAME Emulated${suffix} COMMAND setarch -R $<TARGET_FILE:rfprint_tests${suffix}> --gtest_filter=*/cuda)
  math(EXPR timeout "3 * ${RFPRINT_TEST_TIMEOUT}")
  # COST starts these long tests first, so that no core is idle while the last one runs.
  set_tests_properties(Emulated${suffix} PROPERTIES TIMEOUT ${timeout} COST 100
                       ENVIRONMENT "RFPRINT_CUDA_PLUGIN=$<TARGET_FILE:${name}>;OMP_NUM_THREADS=1")
endfunction()

add_emulator("")
add_emulator(_asan -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
add_emulator(_tsan -O1 -g1 -fsanitize=thread)

add_executable(rfprint_emulator_tests fault_detection_test.cpp fragment_layout_test.cpp gpu_support_test.cpp)
target_include_directories(rfprint_emulator_tests SYSTEM PRIVATE ${CUTE_INCLUDE})
target_compile_options(rfprint_emulator_tests PRIVATE -O0)
target_link_libraries(rfprint_emulator_tests PRIVATE emulator_core rfprint_test_support)
gtest_discover_tests(rfprint_emulator_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT ${RFPRINT_TEST_TIMEOUT})

# Adds a program that calls the emulated CUDA runtime, and a test that runs it. The program shares
# streams and allocations with the back end, because both use the same shared library.
function(add_emulated_program name source)
  add_executable(${name} ${source})
  set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
  set_property(TARGET ${name} APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
  target_include_directories(${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE rfprint_emulator rfprint_options ${ARGN})
  add_test(NAME Emulated.${name} COMMAND ${name})
  set_tests_properties(Emulated.${name} PROPERTIES TIMEOUT ${RFPRINT_TEST_TIMEOUT}
                       ENVIRONMENT "RFPRINT_CUDA_PLUGIN=$<TARGET_FILE:rfprint_emulator>")
endfunction()

add_emulated_program(cuda_backend_test cuda_backend_test.cpp rfprint_kernels GTest::gmock_main)
add_emulated_program(resident_pipeline_test resident_pipeline_test.cpp rfprint_test_support)

file(GLOB cuda_examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.cu)
foreach(example ${cuda_examples})
  cmake_path(GET example STEM stem)
  add_emulated_program(${stem}_example ${example} rfprint_shared)
endforeach()
