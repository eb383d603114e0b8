# The fuzzer needs Clang and every module instrumented, so scripts/fuzz gives it a build of its own.
if(NOT PGBRAID_SANITIZE MATCHES "fuzzer-no-link")
  return()
endif()

# The console's sources alone, since the rest of its module would bring in the whole proxy.
set(console cache_report command connection_reports console_protocol reports shards table text)
list(TRANSFORM console REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/admin/\\0.cpp")
add_library(fuzz_console STATIC ${console})
target_link_libraries(fuzz_console PUBLIC pgbraid_routing pgbraid_stats pgbraid_wire)

file(GLOB world CONFIGURE_DEPENDS ../unit/engine/*.cpp)
list(FILTER world EXCLUDE REGEX "_test\\.cpp$")
add_executable(fuzz main.cpp cache.cpp login.cpp messages.cpp texts.cpp ${model} ${world})
target_include_directories(fuzz PRIVATE ..)
target_compile_options(fuzz PRIVATE -O0 -fno-sanitize=fuzzer-no-link,undefined)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz PRIVATE fuzz_console pgbraid_engine)
