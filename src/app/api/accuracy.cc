#include "app/api/accuracy.h"

#include "knowledge/engines/server_traits.h"

namespace stepscope::api {

accuracy::EvaluationResult CheckAccuracy(const AccuracyRequest& request, Progress& progress) {
  server::Server server(request.connection, progress);
  const accuracy::Evaluation evaluation(request.options, progress);
  server.WaitUntilReady();
  if (server.engine().server.generation.beam_search)
    throw InputError(server.engine().name + " is a recommender, so it cannot answer the accuracy questions.");
  return evaluation.Run(server, request.backend);
}

}  // namespace stepscope::api
