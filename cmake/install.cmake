# The shared library, the install rules, and the Debian package.

set(layers runtime dsp nn io kernels)
set(plugins)
foreach(plugin cuda formats mpi uhd)
  if(TARGET rfprint_${plugin})
    list(APPEND plugins rfprint_${plugin})
  endif()
endforeach()

# A wheel keeps everything in the package's directory.
if(SKBUILD)
  install(TARGETS rfprint ${plugins} DESTINATION rfprint)
  return()
endif()

add_library(rfprint_shared SHARED)
foreach(layer ${layers})
  target_sources(rfprint_shared PRIVATE $<TARGET_OBJECTS:rfprint_${layer}>)
endforeach()
target_link_libraries(rfprint_shared PRIVATE $<BUILD_INTERFACE:rfprint_runtime>)
target_link_options(rfprint_shared PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_compile_features(rfprint_shared PUBLIC cxx_std_20)
target_include_directories(rfprint_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(rfprint_shared PROPERTIES OUTPUT_NAME rfprint EXPORT_NAME rfprint VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_dependencies(program rfprint_shared)

install(TARGETS rfprint)
install(TARGETS rfprint_shared EXPORT rfprint-targets)
install(TARGETS ${plugins} DESTINATION ${CMAKE_INSTALL_LIBDIR}/rfprint)
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY docs examples TYPE DOC)
install(FILES tools/systemd/rfprint.service DESTINATION lib/systemd/system)
install(FILES README.md CHANGELOG.md TYPE DOC)

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/rfprint)
write_basic_package_version_file(rfprint-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT rfprint-targets NAMESPACE rfprint:: FILE rfprint-config.cmake DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/rfprint-config-version.cmake DESTINATION ${package})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The rfprint authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Tells which Wi-Fi transmitter sent a packet, from raw I/Q")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "A library and a command-line tool for RF fingerprinting.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(TARGET rfprint_uhd)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS uhd-host) # udev rules and the firmware downloader.
endif()
set(CPACK_STRIP_FILES ON)
include(CPack)
