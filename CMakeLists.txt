cmake_minimum_required(VERSION 3.25)
project(rfprint VERSION 0.4.0 LANGUAGES CXX)

option(RFPRINT_CUDA "Build the CUDA plug-in, if the toolkit is found" ON)
option(RFPRINT_UHD "Build the USRP plug-in, if UHD is found" ON)
option(RFPRINT_MPI "Build the MPI plug-in, if Open MPI or MPICH is found" ON)
option(RFPRINT_PYTHON "Build the Python module" OFF)
option(RFPRINT_TESTS "Build the tests and the benchmarks" OFF)
option(RFPRINT_UNITY_BUILD "Compile the sources of each directory as one translation unit" ON)
option(RFPRINT_WERROR "Treat warnings as errors" OFF)

include(cmake/compiler.cmake)
include(cmake/sources.cmake)
include(GNUInstallDirs)
include(cmake/dependencies.cmake)

# One library for each layer, linked only to the layers that it may use.
rfprint_add_library(kernels DIRECTORIES kernels
                    EXCLUDE "kernels/(cuda|distributed/mpi)/"
                    LIBRARIES hwy::hwy OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
rfprint_add_library(io DIRECTORIES io EXCLUDE "io/(formats/plugin|stream/uhd)/"
                    LIBRARIES rfprint_kernels nlohmann_json::nlohmann_json PkgConfig::ARCHIVE
                              PkgConfig::NETTLE pugixml::pugixml ZLIB::ZLIB)
rfprint_add_library(dsp DIRECTORIES dsp LIBRARIES rfprint_kernels ZLIB::ZLIB)
rfprint_add_library(nn DIRECTORIES nn LIBRARIES rfprint_kernels Eigen3::Eigen)
rfprint_add_library(runtime DIRECTORIES runtime
                    LIBRARIES rfprint_dsp rfprint_io rfprint_nn Threads::Threads)
target_include_directories(rfprint_runtime SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(rfprint_runtime PRIVATE RFPRINT_VERSION="${PROJECT_VERSION}")

# Code that the programs share, and that is not part of librfprint.so.
rfprint_add_library(selftest DIRECTORIES tools/selftest LIBRARIES rfprint_runtime)
rfprint_add_library(tools DIRECTORIES tools/benchmark tools/report tools/study
                    LIBRARIES rfprint_runtime)

file(RELATIVE_PATH plugin_path /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR}/rfprint)
target_compile_definitions(rfprint_kernels PRIVATE RFPRINT_PLUGINS_FROM_BIN="${plugin_path}")

add_executable(rfprint)
rfprint_add_sources(rfprint DIRECTORIES tools/cli)
target_link_libraries(rfprint PRIVATE rfprint_tools rfprint_selftest CLI11::CLI11)
target_compile_definitions(rfprint PRIVATE RFPRINT_VERSION="${PROJECT_VERSION}")

# These targets have no hot loops, so they are compiled at a quicker optimisation level.
foreach(target rfprint rfprint_selftest rfprint_tools)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

# The executable with every plug-in, and the shared library.
add_custom_target(program DEPENDS rfprint)

# Adds the plug-in librfprint_<name>.so, which the executable loads on first use.
function(rfprint_add_plugin name directory)
  add_library(rfprint_${name} MODULE)
  rfprint_add_sources(rfprint_${name} DIRECTORIES ${directory})
  target_link_libraries(rfprint_${name} PRIVATE rfprint_options fmt::fmt ${ARGN})
  add_dependencies(rfprint rfprint_${name})
endfunction()

pkg_check_modules(FORMATS IMPORTED_TARGET hdf5 matio)
if(FORMATS_FOUND)
  rfprint_add_plugin(formats io/formats/plugin PkgConfig::FORMATS)
  target_compile_options(rfprint_formats PRIVATE $<$<CONFIG:Release>:-O1>)
endif()

pkg_check_modules(UHD IMPORTED_TARGET uhd)
if(RFPRINT_UHD AND UHD_FOUND)
  # uhd.pc lists Boost.System, which is header-only, and which Debian 13 does not install with UHD.
  list(FILTER UHD_LINK_LIBRARIES EXCLUDE REGEX "boost_system")
  set_property(TARGET PkgConfig::UHD PROPERTY INTERFACE_LINK_LIBRARIES ${UHD_LINK_LIBRARIES})
  rfprint_add_plugin(uhd io/stream/uhd PkgConfig::UHD)
endif()

pkg_search_module(MPI IMPORTED_TARGET ompi-c mpich)
if(RFPRINT_MPI AND MPI_FOUND)
  rfprint_add_plugin(mpi kernels/distributed/mpi PkgConfig::MPI)
  target_compile_definitions(rfprint_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

if(RFPRINT_CUDA)
  include(cmake/cuda.cmake)
endif()

include(cmake/install.cmake)

if(RFPRINT_PYTHON)
  add_subdirectory(tools/python)
endif()

if(RFPRINT_FUZZ)
  add_executable(rfprint_fuzz tests/fuzz/parsers.cpp)
  target_link_libraries(rfprint_fuzz PRIVATE rfprint_runtime -fsanitize=fuzzer)
endif()

if(RFPRINT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
