#include "dns/recursion.hpp"

#include <algorithm>
#include <tuple>

namespace crosstrace::dns {
namespace {

constexpr const char* kAsked = "dns-question";
constexpr const char* kMinimised = "dns-minimised";
constexpr const char* kAlias = "dns-cname";
constexpr const char* kNameServer = "dns-nameserver";
constexpr const char* kValidation = "dns-validation";
constexpr const char* kPriming = "dns-priming";
constexpr const char* kAnswer = "dns-resolved";

constexpr auto kLongestQuestion = std::chrono::seconds(30);
constexpr auto kAfterthought = std::chrono::seconds(2);  // Lookups of name servers go on after the answer.
constexpr auto kQuickestRetry = std::chrono::milliseconds(50);
constexpr std::size_t kMostQuestions = 100'000;
constexpr std::size_t kMostNeeds = 128;
constexpr std::size_t kMostSteps = 64;
constexpr std::size_t kMostCandidates = 1024;

constexpr Type kDs{43};
constexpr Type kDnskey{48};

// So that the names within a zone start with the zone's.
std::string backwards(const std::string& name) {
  return name == "." ? "" : std::string(name.rbegin(), name.rend()) + '.';
}

std::size_t labels_in(const std::string& name) { return name == "." ? 0 : std::ranges::count(name, '.') + 1; }

std::vector<std::string> texts_of(const std::vector<Answer>& records, Type type) {
  std::vector<std::string> texts;
  for (const Answer& record : records) {
    if (record.type == type && !record.text.empty()) texts.push_back(record.text);
  }
  return texts;
}

// Of a need, to have sent a query just now. The likeliest is first.
enum class Readiness { kRetrying, kReady, kWaitingOnOthers, kUnlikely };

}  // namespace

struct Recursion::Step {
  std::string name;
  Type type{};
  std::string server;
  Timestamp sent;
  std::weak_ptr<Need> owner{};
  QuestionId owners_question = 0;
  std::vector<std::weak_ptr<Need>> needs{};  // The owner, and those that wait.
  std::optional<Link> end{};
  bool has_failed = false;
};

struct Recursion::Need {
  QuestionId question = 0;
  std::string name;
  Type type{};
  const char* rule = kAsked;
  std::vector<EventId> after{};  // What its next step follows. If nothing, the question.
  bool is_for_server = false;    // Rather than for the answer itself.
  std::weak_ptr<Need> referred{};

  std::vector<std::shared_ptr<Step>> steps{};
  std::size_t depth = 0;  // Labels of the name that have been settled.
  bool is_met = false;

  bool owns(const Step& step) const { return step.owner.lock().get() == this; }

  // Null if `step`, whose name is the end of this one, cannot be for it.
  const char* rule_for(const Step& step) const {
    if (step.name == name && step.type == type) return rule;
    if (step.type == kDs || step.type == kDnskey) return is_for_server ? nullptr : kValidation;
    if (step.name == ".") return step.type == Type::kNs ? kPriming : nullptr;
    if (step.type != Type::kA && step.type != Type::kNs) return nullptr;
    return rule == kAsked ? kMinimised : rule;  // RFC 9156 hides the type too.
  }

  Readiness readiness_for(const Step& step) const {
    bool is_waiting = false;
    bool is_unlikely = rule_for(step) != kValidation && (is_met || labels_in(step.name) < depth);
    for (const auto& earlier : steps) {
      const bool is_same = earlier->name == step.name && earlier->type == step.type;
      const bool is_overdue = !earlier->end && step.sent - earlier->sent >= kQuickestRetry;
      if (is_same && owns(*earlier) && !is_met && earlier == steps.back() && (earlier->has_failed || is_overdue))
        return Readiness::kRetrying;
      is_unlikely |= earlier->end ? is_same && earlier->server == step.server && !earlier->has_failed
                                  : earlier == steps.back() && owns(*earlier);
      is_waiting |= !earlier->end && earlier == steps.back();
    }
    if (is_unlikely) return Readiness::kUnlikely;
    return is_waiting ? Readiness::kWaitingOnOthers : Readiness::kReady;
  }
};

struct Recursion::Candidate {
  Readiness readiness;
  bool is_closed;
  bool is_for_server;
  QuestionId question;
  std::shared_ptr<Need> need;

  auto rank() const { return std::tuple(readiness, is_closed, is_for_server, question); }
};

Recursion::QuestionId Recursion::open(const Message& query, Context context, Timestamp now) {
  expire(now);
  const QuestionId id = ++last_id_;
  questions_[id] = {.context = std::move(context), .deadline = deadlines_.emplace(now + kLongestQuestion, id)};
  add_need({id, query.qname(), query.qtype()});
  return id;
}

// With those behind it, if it is known to be an alias.
void Recursion::add_need(Need need) {
  Question& question = questions_.at(need.question);
  while (question.needs.size() < kMostNeeds && !need.name.empty()) {
    const auto is_same = [&](const auto& entry) {
      return entry->second->name == need.name && entry->second->type == need.type;
    };
    if (const auto known = std::ranges::find_if(question.needs, is_same); known != question.needs.end()) {
      if ((*known)->second->steps.empty() && !need.after.empty()) (*known)->second->after = need.after;
      return;
    }
    const auto added = std::make_shared<Need>(need);
    question.needs.push_back(needs_.emplace(backwards(need.name), added));

    // It may find a query under way that it would have sent itself.
    for (std::size_t start = 0; start != std::string::npos && added->steps.empty();) {
      if (const auto* const sent = sent_.find(need.name.substr(start))) {
        for (const auto& each : *sent) {
          const auto step = each.lock();
          if (!step || step->end || added->rule_for(*step) == nullptr || !added->steps.empty()) continue;
          added->steps.push_back(step);
          step->needs.push_back(added);
        }
      }
      if (start = need.name.find('.', start); start != std::string::npos) ++start;
    }

    const std::string* const target = aliases_.find(need.name);
    need.name = target != nullptr ? *target : "";
    need.rule = need.is_for_server ? kNameServer : kAlias;
  }
}

Recursion::Outcome Recursion::close(QuestionId id, Timestamp now) {
  const auto found = questions_.find(id);
  if (found == questions_.end() || found->second.is_closed) return {.took_queries = true};
  Question& question = found->second;
  Outcome outcome;
  const auto add_link = [&](const Link& link) {
    if (std::ranges::count(outcome.links, link.event, &Link::event) == 0) outcome.links.push_back(link);
  };
  for (const auto& entry : question.needs) {
    const Need& need = *entry->second;
    bool took_queries = false;
    for (const auto& step : need.steps) {
      outcome.own_queries += need.owns(*step) ? 1 : 0;
      // Another's query that is still under way cannot have been needed.
      took_queries |= need.owns(*step) || step->end;
      if (step->end && step->owners_question != id && !need.is_for_server) add_link(*step->end);
    }
    outcome.took_queries |= took_queries;
    if (need.is_for_server) continue;
    if (const auto filler = took_queries ? std::nullopt : filler_of(need)) add_link(*filler);
    for (const EventId event : need.after) {
      if (std::ranges::count(outcome.causes, event, &Cause::event) == 0)
        outcome.causes.push_back({.event = event, .layer = Layer::kDns, .rule = kAnswer});
    }
  }

  if (outcome.took_queries) {
    question.is_closed = true;
    deadlines_.erase(std::exchange(question.deadline, deadlines_.emplace(now + kAfterthought, id)));
  } else {
    forget(id);
  }
  return outcome;
}

std::vector<Recursion::Candidate> Recursion::candidates_for(const Step& step) const {
  std::vector<Candidate> candidates;
  const std::string zone = backwards(step.name);
  auto entry = needs_.lower_bound(zone);
  for (std::size_t seen = 0; entry != needs_.end() && entry->first.starts_with(zone) && seen < kMostCandidates;
       ++entry, ++seen) {
    const Need& need = *entry->second;
    if (need.rule_for(step) == nullptr || need.steps.size() >= kMostSteps) continue;
    candidates.push_back({need.readiness_for(step), questions_.at(need.question).is_closed, need.is_for_server,
                          need.question, entry->second});
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::rank);
  return candidates;
}

Recursion::Attribution Recursion::on_query(const Message& query, std::string server, Timestamp now) {
  expire(now);
  const auto step = std::make_shared<Step>(Step{query.qname(), query.qtype(), std::move(server), now});
  if (step->name.empty()) return {step, std::nullopt};
  auto& sent = sent_[step->name];
  std::erase_if(sent, [](const std::weak_ptr<Step>& each) { return each.expired() || each.lock()->end; });
  if (sent.size() < kMostSteps) sent.push_back(step);

  const std::vector<Candidate> candidates = candidates_for(*step);
  if (candidates.empty()) return {step, std::nullopt};
  const Candidate& best = candidates.front();
  Context context = questions_.at(best.question).context;
  const auto is_rival = [&](const Candidate& each) {
    return questions_.at(each.question).context.task != context.task;
  };
  if (best.readiness == Readiness::kUnlikely && (best.is_closed || std::ranges::any_of(candidates, is_rival)))
    return {step, std::nullopt};

  // It cannot have been waiting on another's query after all.
  if (best.readiness == Readiness::kWaitingOnOthers) {
    std::erase_if(best.need->steps.back()->needs, [&](const auto& each) { return each.lock() == best.need; });
    best.need->steps.pop_back();
  }
  step->owner = best.need;
  step->owners_question = best.question;
  for (const Candidate& each : candidates) {
    if (&each != &best && each.readiness != Readiness::kReady) continue;
    each.need->steps.push_back(step);
    step->needs.push_back(each.need);
  }

  const char* const rule = best.need->rule_for(*step);
  const std::vector<EventId> causes =
      best.need->after.empty() ? std::vector(1, context.latest.event) : best.need->after;
  context.latest = {};
  context.joined.clear();
  for (const EventId event : causes)
    (context.latest.event ? context.joined.emplace_back() : context.latest) = {event, Layer::kDns, EdgeKind::kNext,
                                                                               rule};
  return {step, std::move(context)};
}

void Recursion::on_response(const std::shared_ptr<Step>& step, const Message& response, TaskId task, EventId end) {
  step->end = {"waited", task, end, "dns-shared"};
  step->has_failed =
      response.is_truncated() || (response.rcode() != Rcode::kNoError && response.rcode() != Rcode::kNxDomain);
  if (const auto owner = step->owner.lock(); owner && end) owner->after = {end};
  if (step->has_failed) return;
  remember(*step, response);
  for (const auto& each : std::exchange(step->needs, {})) {
    if (const auto need = each.lock()) follow(need, *step, response);
  }
}

// What the response tells one that needed it to do next.
void Recursion::follow(const std::shared_ptr<Need>& need, const Step& step, const Message& response) {
  if (need->rule_for(step) == kValidation) return;
  const std::vector<Answer> records = response.answers();
  const std::optional<Referral> referral = response.referral();
  need->depth = std::max(need->depth, labels_in(step.name));

  std::vector<std::string> servers = referral ? referral->servers : texts_of(records, Type::kNs);
  for (const std::string& server : servers) {
    for (const Type type : {Type::kA, Type::kAaaa})
      add_need({need->question, server, type, kNameServer, need->after, true, need});
  }
  if (referral || step.name != need->name) return;

  need->is_met = step.type == need->type;
  for (const std::string& target : texts_of(records, Type::kCname)) {
    add_need({need->question, target, need->type, need->is_for_server ? kNameServer : kAlias, need->after,
              need->is_for_server, need->referred});
  }
  // The one that was referred to this server goes on with its address, unless it has found another.
  const auto referred = need->referred.lock();
  if (referred && need->is_met && need->owns(step) && !texts_of(records, need->type).empty() && !referred->is_met &&
      !referred->steps.empty() && referred->steps.back()->end)
    referred->after.insert(referred->after.end(), need->after.begin(), need->after.end());
}

void Recursion::remember(const Step& step, const Message& response) {
  if (response.referral()) return;
  const Link filler{"filled", step.end->task, step.end->event, "dns-cache"};
  const std::vector<Answer> records = response.answers();
  std::string name = step.name;
  for (const std::string& target : texts_of(records, Type::kCname)) {
    aliases_[name] = target;
    fillers_[{std::exchange(name, target), Type::kCname}] = filler;
  }
  if (name != step.name && std::ranges::count(records, step.type, &Answer::type) == 0) return;
  aliases_.erase(name);
  fillers_[{name, step.type}] = filler;
}

std::optional<Link> Recursion::filler_of(const Need& need) {
  const Link* const filler = fillers_.find({need.name, aliases_.find(need.name) != nullptr ? Type::kCname : need.type});
  return filler != nullptr ? std::optional(*filler) : std::nullopt;
}

void Recursion::expire(Timestamp now) {
  sent_.age(now.time_since_epoch());
  while (!deadlines_.empty() && (deadlines_.begin()->first <= now || questions_.size() >= kMostQuestions))
    forget(deadlines_.begin()->second);
}

void Recursion::forget(QuestionId id) {
  const auto question = questions_.extract(id);
  for (const auto& entry : question.mapped().needs) needs_.erase(entry);
  deadlines_.erase(question.mapped().deadline);
}

}  // namespace crosstrace::dns
