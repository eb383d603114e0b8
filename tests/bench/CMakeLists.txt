# What scripts/bench needs beside pgbench.
add_executable(bench_load load.cpp)
target_link_libraries(bench_load PRIVATE PkgConfig::pq Threads::Threads)

add_executable(bench_relay relay.cpp)
target_link_libraries(bench_relay PRIVATE PkgConfig::uv)

add_test(NAME bench_figures COMMAND python3 -B -m unittest bench.test_figures
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
set_tests_properties(bench_figures PROPERTIES LABELS unit)
