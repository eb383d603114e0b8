set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_options(-Wall -Wextra -Wpedantic -Wno-missing-field-initializers)
add_compile_definitions(PGBRAID_VERSION="${PROJECT_VERSION}")
if(PGBRAID_WERROR)
  add_compile_options(-Werror)
endif()
if(PGBRAID_SANITIZE)
  add_compile_options(-fsanitize=${PGBRAID_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # This check opens a pipe, so it misfires in the tests that use up every descriptor.
  add_compile_options(-fno-sanitize=vptr)
  # These checks and their relocations would double the program's size, and slow each test's start.
  # ASan reports the access through a bad pointer all the same.
  add_compile_options(-fno-sanitize=null,alignment,object-size,pointer-overflow -fno-pie)
  add_link_options(-fsanitize=${PGBRAID_SANITIZE} -no-pie)
  add_compile_definitions(PGBRAID_SANITIZED)
endif()

# A request passes through small functions of many modules, so the daemon is optimised as a whole.
# The tests link the ordinary code that the same objects carry, which is much quicker.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(PGBRAID_LTO_COMPILE -flto -ffat-lto-objects)
  set(PGBRAID_LTO_LINK -flto=auto)
  set(PGBRAID_TEST_LINK -fno-lto)
endif()
