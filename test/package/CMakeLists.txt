cmake_minimum_required(VERSION 3.22)
project(app LANGUAGES CXX)

find_package(leangrad REQUIRED)
add_executable(app app.cpp)
target_link_libraries(app PRIVATE leangrad::leangrad)
target_compile_options(app PRIVATE -Wall -Wextra -Werror)
