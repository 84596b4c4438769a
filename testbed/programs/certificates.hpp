// Certificates for a run, made with the openssl program.
#pragma once

#include <filesystem>

#include "crosstrace/testbed/scenario.hpp"

namespace crosstrace::testbed {

// Each file is PEM, with the key in it too.
Result<void> make_authority(const std::filesystem::path& file);

// With no `authority` it signs itself, and with -1 days it has expired. `names` are as `DNS:shop.test` or
// `IP:10.0.0.1`.
Result<void> make_certificate(const std::filesystem::path& file, const Words& names, int days,
                              const std::filesystem::path& authority = {});

}  // namespace crosstrace::testbed
