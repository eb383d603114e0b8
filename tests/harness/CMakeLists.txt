file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(harness STATIC ${sources})
target_include_directories(harness PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(harness PUBLIC
  PGBRAID_SOURCE_DIR="${PROJECT_SOURCE_DIR}" PRIVATE PGBRAID_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_compile_options(harness PUBLIC -O0)
target_link_libraries(harness PUBLIC pgbraid_wire PkgConfig::pq GTest::gtest Threads::Threads)
set_target_properties(harness PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
