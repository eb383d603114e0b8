#include "pgbraid/batch/pipeline.h"

#include <algorithm>

#include "pgbraid/session/outlook.h"

namespace pgbraid::batch {
namespace {

// Nothing vets a read once it is in a batch, so the router must have seen them all: four messages
// for each, and the Sync.
constexpr std::size_t kMostReads = (session::kMostMessagesRead - 1) / 4;

}  // namespace

std::optional<Pipeline> read_pipeline(std::string_view input, const session::Client& client,
                                      session::Context& context) {
  Pipeline pipeline;
  while (pipeline.reads.size() < kMostReads) {
    const session::Request request = session::read_step(input);
    session::Classified memo;
    const catalog::Verdict* verdict = request.form == session::Request::Form::kExecute
                                          ? session::classify(request, memo, client, context)
                                          : nullptr;
    const std::size_t largest =
        std::min(context.options.max_statement_size, context.options.max_packet_size);
    if (verdict == nullptr || !verdict->batchable || request.size > largest) break;
    pipeline.shape = chain(pipeline.shape, verdict->shape);
    if (!request.has_text()) memo = client.statement(request.parse.name)->classified;
    pipeline.reads.push_back({request, std::move(memo.verdict)});
    if (!request.continues) return pipeline;
    input.remove_prefix(request.size);
  }
  return std::nullopt;
}

std::size_t take_answered(Buffer& in, const session::Classified& memo, session::Client& client,
                          session::Context& context) {
  std::size_t size = 0;
  for (bool more = true; more;) {
    const session::Request request = session::read_step(in.view().substr(size));
    const bool lone = size == 0 && !request.continues;
    session::note_answered(request, lone ? memo : session::Classified{}, client, context);
    size += request.size;
    more = request.continues;
  }
  in.consume(size);
  return size;
}

}  // namespace pgbraid::batch
