# cmake -B build -DCMAKE_PREFIX_PATH=PREFIX -DCMAKE_BUILD_TYPE=Debug && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.16)
project(nursery C)
find_package(grindmark REQUIRED)
enable_testing()

foreach(library grindmark static off)
    add_executable(with_${library} nursery.c)
    target_link_libraries(with_${library} grindmark::${library})
endforeach()

add_test(NAME nursery COMMAND cargo-grind exec -- $<TARGET_FILE:with_grindmark>)
add_test(NAME missed_root COMMAND cargo-grind exec -- $<TARGET_FILE:with_grindmark> forget)
set_tests_properties(missed_root PROPERTIES PASS_REGULAR_EXPRESSION "inside Pair .* which was moved")
