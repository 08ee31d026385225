#include "support/stored_models.h"

#include "abi/bundle.h"
#include "driver/compile.h"
#include "graph/text.h"

namespace supple::test {

std::string stored_model(const std::string& graph, const std::vector<std::string>& targets, bool has_state) {
  std::vector<Artifact> artifacts;
  for (const std::string& target : targets)
    artifacts.push_back(
        compile(*parse_graph(graph), {.target = target, .dump_stage = "", .state = {has_state}}).artifact);
  const Bundle bundle(artifacts);
  const std::shared_ptr<Storage> file = join_bytes(bundle.encode(1).pieces);
  return {reinterpret_cast<const char*>(file->data()), file->size()};
}

}  // namespace supple::test
