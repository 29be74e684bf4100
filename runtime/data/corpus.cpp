#include "rfprint/corpus.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rfprint/error.hpp"
#include "runtime/data/dataset.hpp"

namespace rfprint {

struct [[gnu::visibility("hidden")]] Corpus::Impl {
  Roster roster;
  std::string name;
  std::map<Family, Dataset> datasets{};
  Recording recording{};
  int64_t unlabelled_count = 0;
};

Corpus::Corpus(Roster roster, std::string name)
    : impl_(std::make_unique<Impl>(Impl{std::move(roster), std::move(name)})) {}
Corpus::Corpus(Corpus&& other) noexcept = default;
Corpus& Corpus::operator=(Corpus&& other) noexcept = default;
Corpus::~Corpus() = default;

void Corpus::begin(const Recording& recording) { impl_->recording = recording; }

void Corpus::take(std::span<const Packet> packets) {
  for (const Packet& packet : packets) {
    if (packet.device.empty() && !has_name()) {
      ++impl_->unlabelled_count;
      continue;
    }
    const Family family = get_family(packet.frame.phy);
    Dataset& dataset = impl_->datasets.try_emplace(family, family).first->second;
    dataset.add_packet(impl_->recording, packet,
                       has_name() ? impl_->name : impl_->roster.name_for(packet.device));
  }
}

bool Corpus::has_name() const { return !impl_->name.empty(); }
const Roster& Corpus::roster() const { return impl_->roster; }
int64_t Corpus::unlabelled() const { return impl_->unlabelled_count; }
const std::map<Family, Dataset>& Corpus::get_datasets() const { return impl_->datasets; }

const Dataset& Corpus::get_largest_dataset() const {
  if (get_datasets().empty()) {
    if (unlabelled() == 0)
      throw Error("no Wi-Fi frames were found in the inputs; check `format` and `rate`");
    throw Error(fmt::format(
        "no frame has a device label ({} frames found); a label comes from a SigMF annotation, the "
        "transmitter address of a frame with a valid FCS, or a packet set's 'device' column",
        unlabelled()));
  }
  const auto get_size = [](const auto& entry) { return entry.second.get_entries().size(); };
  return std::ranges::max_element(get_datasets(), {}, get_size)->second;
}

}  // namespace rfprint
