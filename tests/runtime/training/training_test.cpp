#include "runtime/training/training.hpp"

#include "runtime/model/model_json.hpp"
#include "runtime/recipes/networks/network_model.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

TrainingSettings make_small_settings(int epochs) {
  TrainingSettings settings;
  settings.epochs = epochs;
  settings.batch = 16;
  settings.warmup_epochs = 1;
  settings.architecture = {
      .widths = {4, 4}, .taps = 3, .hidden = 16, .latent = 8, .adversary_hidden = 8};
  return settings;
}

struct LogRecorder final : TrainingObserver {
  void note(const std::string& message) override { text += message + "\n"; }
  std::string text;
};

/// Adds a recording with one packet for each of `devices`. Each device has a distinct waveform.
void add_recording(Corpus& corpus, const std::string& channel,
                   const std::vector<std::string>& devices) {
  std::vector<Packet> packets;
  for (const std::string& device : devices) {
    Packet& packet = packets.emplace_back(Packet{{}, device});
    const std::vector<Complex> x =
        make_noise(Cut::kSamplesBefore + Cut::kSamplesAfter, 1, device.empty() ? 0 : device[0]);
    packet.frame.cut = {{x.begin(), x.end()}, 20e6, Cut::kSamplesBefore};
  }
  corpus.begin({.source = channel, .channel = channel, .receiver = ""});
  corpus.take(packets);
  corpus.end(0);
}

SubModel train_sub_model(Backend& backend, const Corpus& corpus, const TrainingSettings& settings,
                         std::string* log = nullptr) {
  LogRecorder recorder;
  SubModel model = train(backend, corpus, settings, recorder).parts.at(0);
  if (log != nullptr) *log = recorder.text;
  return model;
}

Corpus make_two_location_corpus() {
  Corpus corpus;
  for (const char* location : {"hall", "lab"})
    add_recording(corpus, location, {"b", "a", "b", "a", "b", "", "b", "b"});
  return corpus;
}

using Training = BackendTest;
ON_BOTH_BACKENDS(Training);

TEST_P(Training, ReachesFullAccuracyDeterministically) {
  TrainingSettings settings = make_small_settings(6);
  settings.batch = 4;
  settings.preamble_samples = 32;
  Corpus corpus;
  for (const char* location : {"hall", "lab"})
    add_recording(corpus, location, {"a", "a", "b", "b", "b", "b", "b"});
  settings.optimiser.learning_rate = 0.01F;
  const SubModel model = train_sub_model(get_backend(), corpus, settings);
  EXPECT_EQ(model.history.back().training.device_accuracy, 1);
  EXPECT_EQ(model.history.back().validation_accuracy, 1);
  EXPECT_EQ(networks::get_parameters(model),
            networks::get_parameters(train_sub_model(get_backend(), corpus, settings)));
}

TEST(Train, DependsOnSeedAndNotOnThreadCount) {
  const auto backend = make_cpu_backend();
  Corpus corpus;
  for (int i = 0; i < 12; ++i)
    add_recording(corpus, std::to_string(i % 2), {"a", "b", "c", "d", "e"});
  TrainingSettings settings;
  settings.epochs = 2;
  settings.warmup_epochs = 0;
  const int original_thread_count = get_thread_count();
  set_threads(1);
  const SubModel model = train_sub_model(*backend, corpus, settings);
  set_threads(3);
  EXPECT_EQ(networks::get_parameters(model),
            networks::get_parameters(train_sub_model(*backend, corpus, settings)));
  set_threads(original_thread_count);
  settings.seed = 2;
  EXPECT_NE(networks::get_parameters(model),
            networks::get_parameters(train_sub_model(*backend, corpus, settings)));
}

TEST(Train, RejectsTooFewDevicesAndReportsDivergence) {
  const auto backend = make_cpu_backend();
  Corpus corpus;
  const auto run_training = [&] { train_sub_model(*backend, corpus, make_small_settings(1)); };
  EXPECT_THAT(run_training, throws_error_with("no Wi-Fi frames"));
  add_recording(corpus, "lab", {""});
  EXPECT_THAT(run_training, throws_error_with("no frame has a device label"));
  add_recording(corpus, "lab", {"a", "a"});
  EXPECT_THAT(run_training, throws_error_with("only one device (a)"));

  TrainingSettings divergent = make_small_settings(20);
  divergent.optimiser.learning_rate = 1e6;
  EXPECT_THAT([&] { train_sub_model(*backend, make_two_location_corpus(), divergent); },
              throws_error_with("diverged"));
}

TEST(TrainingSet, SplitByTimeHoldsOutEndOfEachRecording) {
  const Split split = split_by_time(make_two_location_corpus().get_largest_dataset(), 0.2F);
  EXPECT_THAT(split.validation, testing::ElementsAre(6, 13));
  EXPECT_EQ(split.training.size(), 12U);
}

TEST(TrainingSet, SplitIntoFoldsHoldsOutEachBlockOnce) {
  std::vector<int> validation_entries;
  for (int fold = 0; fold < 2; ++fold) {
    const Split split =
        split_into_folds(make_two_location_corpus().get_largest_dataset(), {1, 2}, fold, 2);
    EXPECT_EQ(split.training.size() + split.validation.size(), 7U);
    validation_entries.insert(validation_entries.end(), split.validation.begin(),
                              split.validation.end());
  }
  EXPECT_THAT(validation_entries, testing::ElementsAre(7, 9, 8, 11, 12, 13, 10));
}

TEST(TrainingSet, LabelsChannelsByLocationOrByTransmitter) {
  const Dataset dataset = make_two_location_corpus().get_largest_dataset();
  TrainingSettings settings;
  const TrainingSet by_location(dataset, split_by_time(dataset, 0).training, settings);
  EXPECT_THAT(by_location.devices, testing::ElementsAre("a", "b"));
  EXPECT_EQ(by_location.channel_label_count, 2);
  EXPECT_THAT(by_location.groups[3],
              testing::FieldsAre(0, 1, testing::FieldsAre(0, 4), testing::FieldsAre(2, 4)));
  settings.channel_labels = "transmitter";
  const TrainingSet by_transmitter(dataset, split_by_time(dataset, 0).training, settings);
  EXPECT_EQ(by_transmitter.channel_label_count, 4);
  EXPECT_EQ(by_transmitter.groups.back().channel_label, 3);
}

TEST(TrainingSet, MergesChannelLabelsIfEachFileHasOneDevice) {
  Corpus corpus;
  for (const char* device : {"a", "b"}) add_recording(corpus, device, {device, device});
  std::string log;
  const SubModel model = train_sub_model(*make_cpu_backend(), corpus, make_small_settings(1), &log);
  EXPECT_FALSE(networks::make_network(model).adversary);
  EXPECT_THAT(log, testing::AllOf(testing::HasSubstr("count as one channel"),
                                  testing::HasSubstr("another location")));
}

TEST(ModelFile, SaveLoadRoundTrip) {
  const TemporaryDirectory directory;
  const SubModel model =
      train_sub_model(*make_cpu_backend(), make_two_location_corpus(), make_small_settings(2));
  save_model({{model}}, directory / "m");
  const SubModel loaded = load_model(directory / "m").parts.at(0);
  EXPECT_EQ(to_json_description(loaded), to_json_description(model));
  EXPECT_EQ(networks::get_parameters(loaded), networks::get_parameters(model));
  EXPECT_EQ(loaded.training_digests, model.training_digests);

  std::string bytes = read_text(directory / "m");
  bytes.replace(bytes.find(R"("format_version":"3")"), 20, R"("format_version":"9")");
  write_file(directory / "newer", bytes);
  EXPECT_THAT([&] { load_model(directory / "newer"); }, throws_error_with("upgrade"));
  PacketSetWriter(directory / "set").commit();
  EXPECT_THAT([&] { load_model(directory / "set"); }, throws_error_with("expected a model"));
}

TEST(Train, RejectsSettingsWithoutEffect) {
  TrainingSettings settings = TrainingSettings::of("robust");
  settings.optimiser.learning_rate = 0.5F;
  EXPECT_THAT([&] { train_sub_model(*make_cpu_backend(), make_two_location_corpus(), settings); },
              throws_error_with("`learning_rate` has no effect on recipe robust"));
}

TEST(Train, ResumeRejectsACheckpointOfAnotherWarmStart) {
  const TemporaryDirectory directory;
  const Corpus corpus = make_two_location_corpus();
  const TrainingSettings settings = make_small_settings(1);
  const std::unique_ptr<Backend> backend = make_cpu_backend();
  TrainingObserver observer;
  const Checkpointing checkpointing{directory / "checkpoint", true};
  const Model model = train(*backend, corpus, settings, observer, checkpointing);
  EXPECT_THAT(
      [&] { train(*backend, corpus, settings, observer, checkpointing, {.warm_start = &model}); },
      throws_error_with("another `warm_start`"));
}

TEST(Train, PassesWarningsToWarnAndOtherMessagesToNote) {
  struct SeverityRecorder final : TrainingObserver {
    void note(const std::string& message) override { notes.push_back(message); }
    void warn(const std::string& message) override { warnings.push_back(message); }
    std::vector<std::string> notes;
    std::vector<std::string> warnings;
  } recorder;
  Corpus corpus;
  add_recording(corpus, "lab", {"a", "a", "b", "b"});
  train(*make_cpu_backend(), corpus, make_small_settings(1), recorder);
  EXPECT_THAT(recorder.notes, testing::ElementsAre(testing::HasSubstr("4 packets to train on")));
  EXPECT_THAT(recorder.warnings, testing::ElementsAre(testing::HasSubstr("another location"),
                                                      testing::HasSubstr("adversary is disabled")));
}

}  // namespace
}  // namespace rfprint::test
