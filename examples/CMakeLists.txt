cmake_minimum_required(VERSION 3.25)
project(example LANGUAGES CXX)

find_package(rfprint REQUIRED)
add_executable(identify identify.cpp)
target_link_libraries(identify PRIVATE rfprint::rfprint)
