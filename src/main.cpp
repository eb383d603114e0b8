#include "pgbraid/app/app.h"

int main(int argc, char** argv) { return pgbraid::app::run(argc, argv); }
