// Assertions' verdicts, for people and for CI.
#pragma once

#include <string>
#include <vector>

#include "crosstrace/backend/verdicts.hpp"
#include "source.hpp"

namespace crosstrace::cli {

using backend::Checked;

// With the trees of the first `examples` counterexamples, from `source`.
Result<void> print_judgement(const Checked& checked, Source& source, std::size_t examples);

std::string judgements_junit(const std::vector<Checked>& all, const std::string& suite, std::size_t examples);

}  // namespace crosstrace::cli
