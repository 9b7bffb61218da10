#pragma once

#include <unistd.h>

#include <cstdlib>

namespace stepscope::net {

// The file of trusted certificates: $SSL_CERT_FILE, else this distribution's. Null leaves it to libcurl, which knows
// only the place that the distribution it was built on uses, and our packages carry it to others.
inline const char* HostCertificates() {
  if (const char* chosen = std::getenv("SSL_CERT_FILE"); chosen != nullptr && *chosen != '\0') return chosen;
  constexpr const char* kFiles[] = {
      "/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch
      "/etc/pki/tls/certs/ca-bundle.crt",    // Red Hat, Amazon Linux
      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
      "/etc/ssl/ca-bundle.pem",  // SUSE
      "/etc/ssl/cert.pem",
  };
  for (const char* file : kFiles) {
    if (access(file, R_OK) == 0) return file;
  }
  return nullptr;
}

}  // namespace stepscope::net
