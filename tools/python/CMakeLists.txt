if(Python3_EXECUTABLE AND NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE ${Python3_EXECUTABLE})
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED HINTS ${Python_SITELIB}/nanobind/cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE rfprint_tools)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
add_dependencies(_core rfprint)

# The operators of rfprint.torch have a C interface, so one build serves every version of Python.
file(GLOB operator_sources CONFIGURE_DEPENDS operators/*.cpp)
add_library(rfprint_operators MODULE ${operator_sources})
target_link_libraries(rfprint_operators PRIVATE rfprint_runtime)
target_link_options(rfprint_operators PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed
                    LINKER:--no-undefined)
add_dependencies(_core rfprint_operators)

if(SKBUILD)
  install(TARGETS _core rfprint_operators DESTINATION rfprint)
  install(FILES _rfprint_command.py DESTINATION .)
  return()
endif()

# The package as a wheel would lay it out, for the tests: build/python/rfprint.
set(package ${PROJECT_BINARY_DIR}/python/rfprint)
set_target_properties(_core rfprint_operators PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS rfprint/*.py)
list(TRANSFORM plugins REPLACE ".+" "${PROJECT_BINARY_DIR}/lib\\0.so" OUTPUT_VARIABLE built)
foreach(file ${files} ${CMAKE_CURRENT_SOURCE_DIR}/rfprint/torch ${built})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
