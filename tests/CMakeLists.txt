find_package(GTest REQUIRED)
add_link_options(${PGBRAID_TEST_LINK})

# tests/unit/<module>/ becomes the program unit_<module>.
get_property(modules GLOBAL PROPERTY PGBRAID_MODULES)
foreach(module IN LISTS modules)
  file(GLOB sources CONFIGURE_DEPENDS unit/${module}/*.cpp)
  if(sources)
    add_executable(unit_${module} ${sources})
    target_include_directories(unit_${module} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_definitions(unit_${module} PRIVATE PGBRAID_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    target_compile_options(unit_${module} PRIVATE -O0)
    target_link_libraries(unit_${module} PRIVATE pgbraid_${module} GTest::gtest_main)
    add_test(NAME unit_${module} COMMAND unit_${module})
    set_tests_properties(unit_${module} PROPERTIES LABELS unit)
  endif()
endforeach()


# The simulation's servers are the model that the executors' tests use.
file(GLOB model CONFIGURE_DEPENDS unit/exec/model*.cpp unit/exec/notation.cpp)
target_sources(unit_engine PRIVATE ${model})

foreach(part harness integration bench fuzz)
  add_subdirectory(${part})
endforeach()
