/* The one function for which Debian 12's libstdc++ needs glibc 2.36. It stays private to the relinked library. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

__attribute__((visibility("hidden"))) uint32_t arc4random(void) {
  uint32_t value;
  if (getentropy(&value, sizeof value) != 0) abort(); /* As glibc's does. */
  return value;
}
