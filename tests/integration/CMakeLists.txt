file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(libraries harness pgbraid_session OpenSSL::SSL GTest::gtest_main)

# it_<name> is one file on its own, for quick edits. It does not rebuild the daemon.
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(it_${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(it_${name} PRIVATE harness OpenSSL::SSL GTest::gtest_main)
  if(name MATCHES "^(catalog|move_ledger)")
    target_link_libraries(it_${name} PRIVATE pgbraid_session)
  endif()
  set_target_properties(it_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
endforeach()

add_executable(integration ${sources})
target_link_libraries(integration PRIVATE ${libraries})
set_target_properties(integration PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)

# Each variant runs in shards, each with a PostgreSQL server of its own.
set(plain PGBRAID_TEST_WORKERS=1)
set(threaded PGBRAID_TEST_WORKERS=4 PGBRAID_TEST_BATCH=always)
foreach(variant plain threaded)
  foreach(shard 0 1 2 3)
    add_test(NAME integration_${variant}_${shard} COMMAND integration --gtest_brief=1)
    set_tests_properties(integration_${variant}_${shard} PROPERTIES
      LABELS "integration;${variant}" TIMEOUT 900
      ENVIRONMENT "${${variant}};GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endforeach()
