find_package(benchmark REQUIRED)
add_executable(rfprint_bench ops.cpp)
target_link_libraries(rfprint_bench PRIVATE rfprint_selftest benchmark::benchmark)
