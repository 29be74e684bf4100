# Finds a CUDA toolkit that can compile the plug-in, before enable_language(CUDA), whose errors are
# fatal. On success it caches CMAKE_CUDA_COMPILER, CMAKE_CUDA_HOST_COMPILER and
# CMAKE_CUDA_ARCHITECTURES, keeping any values that the user gave.

# Sets `result` to the empty string if `nvcc` can compile the plug-in's headers with
# `host_compiler`, and otherwise to the first error.
function(rfprint_probe_nvcc nvcc host_compiler result)
  set(source ${CMAKE_BINARY_DIR}/CMakeFiles/rfprint_probe.cu)
  file(WRITE ${source} "#include <cublasLt.h>\n#include <cufft.h>\n#include <nvtx3/nvToolsExt.h>\n"
                       "#include <thrust/version.h>\n#include <functional>\n#include <span>\n")
  execute_process(COMMAND ${nvcc} -ccbin ${host_compiler} -std=c++20 -arch=sm_80 -c ${source} -o ${source}.o
                  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  string(REGEX MATCH "[^\n]*(error|fatal)[^\n]*" first_error "${output}")
  if(status EQUAL 0)
    set(${result} "" PARENT_SCOPE)
  else()
    set(${result} "exit status ${status}: ${first_error}" PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the default CMAKE_CUDA_ARCHITECTURES. sm_89 runs the code of sm_86. sm_90 also
# keeps its PTX, which the driver compiles for any newer GPU that has no binary.
function(rfprint_get_cuda_architectures nvcc result)
  set(architectures 80-real 86-real 90)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
    list(APPEND architectures 87-real) # Jetson Orin does not run the code of sm_86.
  endif()
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE supported_codes)
  if(supported_codes MATCHES "sm_120")
    list(APPEND architectures 120-real)
  endif()
  set(${result} "${architectures}" PARENT_SCOPE)
endfunction()

# Sets `result` to whether there is a usable toolkit. Warns if there is only an unusable one.
function(rfprint_find_cuda_toolkit result)
  set(${result} FALSE PARENT_SCOPE)
  set(requested_nvcc ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc)
  list(FILTER requested_nvcc EXCLUDE REGEX "NOTFOUND$")
  list(GET requested_nvcc 0 requested_nvcc)
  find_program(nvcc ${requested_nvcc} HINTS ENV CUDA_PATH PATH_SUFFIXES bin NO_CACHE)
  if(NOT nvcc)
    message(STATUS "No CUDA toolkit: building only the CPU back end")
    return()
  endif()

  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner ERROR_QUIET)
  string(REGEX MATCH "release ([0-9]+\\.[0-9]+)" match "${banner}")
  set(version "${CMAKE_MATCH_1}")
  if(NOT match OR version VERSION_LESS 12.0)
    message(WARNING "${nvcc} reports CUDA version '${version}'; expected 12.0 or later. "
                    "Building only the CPU back end.")
    return()
  endif()

  # Each CUDA release rejects newer versions of GCC, so older installed ones are tried too.
  set(host_compilers ${CMAKE_CUDA_HOST_COMPILER} $ENV{CUDAHOSTCXX})
  if(NOT host_compilers)
    set(host_compilers ${CMAKE_CXX_COMPILER} g++-14 g++-13 g++-12)
  endif()
  foreach(name ${host_compilers})
    unset(host_compiler)
    find_program(host_compiler ${name} NO_CACHE)
    if(NOT host_compiler)
      continue()
    endif()
    rfprint_probe_nvcc(${nvcc} ${host_compiler} failure)
    if(failure STREQUAL "")
      rfprint_get_cuda_architectures(${nvcc} architectures)
      if(DEFINED ENV{CUDAARCHS})
        set(architectures $ENV{CUDAARCHS})
      endif()
      set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPUs to compile for")
      set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "CUDA compiler" FORCE)
      set(CMAKE_CUDA_HOST_COMPILER ${host_compiler} CACHE FILEPATH "Host compiler of nvcc" FORCE)
      set(${result} TRUE PARENT_SCOPE)
      return()
    endif()
    list(APPEND failures "With ${host_compiler}, ${failure}\n")
  endforeach()
  message(WARNING "${nvcc} (CUDA ${version}) cannot compile the plug-in. Building only the CPU back end. "
                  "Install the toolkit's cuBLAS, cuFFT, NVTX and Thrust headers and a g++ version that it supports, "
                  "or set CUDAHOSTCXX to one.\n" ${failures})
endfunction()
