#include <unistd.h>

#include <iostream>

#include "pgbraid/app/app.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

// Offload threads are never joined, and may still be reading static tables. So the process ends
// without destroying any.
int main(int argc, char** argv) {
  const int status = pgbraid::app::run(argc, argv);
  std::cout.flush();
#ifdef __SANITIZE_ADDRESS__
  __lsan_do_leak_check();
#endif
  _exit(status);
}
