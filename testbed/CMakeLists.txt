crosstrace_library(testbed
  SOURCES
    block_store.cpp
    child.cpp
    echo_samples.cpp
    enclosure.cpp
    experiment.cpp
    links/frame.cpp
    links/impairment.cpp
    links/topology.cpp
    links/wire.cpp
    network.cpp
    programs/certificates.cpp
    programs/names.cpp
    programs/recipes.cpp
    programs/running_program.cpp
    programs/surroundings.cpp
    run_folder.cpp
    sample_services.cpp
    scenario/faults.cpp
    scenario/programs.cpp
    scenario/scenario.cpp
    scenario/section.cpp
    scenario/topology.cpp
    scratch_directory.cpp
    system.cpp
  PUBLIC crosstrace::querylang crosstrace::shims
  PRIVATE crosstrace::backend absl::strings fmt::fmt PkgConfig::pcap PkgConfig::toml)
