crosstrace_library(testbed
  SOURCES block_store.cpp child.cpp echo_samples.cpp network.cpp sample_services.cpp scratch_directory.cpp
  PUBLIC crosstrace::shims
  PRIVATE fmt::fmt)
