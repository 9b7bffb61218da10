#include "base/core/sha256.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include "base/core/error.h"

namespace stepscope {

std::string Sha256(std::string_view bytes) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  if (EVP_Digest(bytes.data(), bytes.size(), digest, &size, EVP_sha256(), nullptr) != 1)
    throw EnvironmentError("cannot compute a checksum: OpenSSL offers no SHA-256. Check OPENSSL_CONF.");
  return {digest, digest + size};
}

std::string Sha256Hex(std::string_view bytes) {
  std::string hex;
  for (const unsigned char byte : Sha256(bytes)) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace stepscope
