// The sample block store as separate processes, and the queries of Pivot Tracing's case study.
#pragma once

#include <string>
#include <vector>

#include "support/programs.hpp"

namespace crosstrace::test {

inline constexpr const char* kFilesByClient = R"(
  From blockLocations In NameNode.GetBlockLocations
  Join cl In Client.DoRandomRead On cl -> blockLocations
  GroupBy cl.host, blockLocations.fileName
  Select cl.host, blockLocations.fileName, COUNT)";

inline constexpr const char* kReplicaChoices = R"(
  From readBlock In DataNode.DataTransferProtocol
  Join blockLocations In NameNode.GetBlockLocations On blockLocations -> readBlock
  GroupBy blockLocations.replicas, readBlock.host
  Select blockLocations.replicas, readBlock.host, COUNT)";

inline constexpr const char* kBytesByProgram = R"(
  From incr In DataNodeMetrics.incrBytesRead
  Join cl In First(ClientProtocols) On cl -> incr
  GroupBy cl.procName
  Select cl.procName, SUM(incr.delta))";

// A name node, and data nodes on the hosts `dn-1` to `dn-5`. Every process gets the flags `reporting`.
struct BlockStore {
  explicit BlockStore(Words flags, const Words& name_node_flags = {}) : reporting(std::move(flags)) {
    Words name_node = Words{"sample", "namenode"} + reporting + name_node_flags;
    for (const std::string host : {"dn-1", "dn-2", "dn-3", "dn-4", "dn-5"}) {
      servers.push_back(start_crosstrace(Words{"sample", "datanode", "--host", host} + reporting));
      name_node = name_node + Words{"--datanode", host + '=' + servers.back().address};
    }
    servers.push_back(start_crosstrace(name_node));
  }

  Words reader(const Words& flags) const {
    return Words{program_path(), "sample", "reader", servers.back().address} + reporting + flags;
  }

  Words reporting;
  std::vector<Server> servers;
};

}  // namespace crosstrace::test
