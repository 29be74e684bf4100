// Command-line tests of pre-segmented bursts, I/Q tables, and models with several sub-models.
#include "tests/support/program.hpp"

namespace rfprint::test {
namespace {

using testing::HasSubstr;

/// Python code that generates tones at random phases, with one frequency for each of three devices.
constexpr const char* kToneScript = R"(
rng = np.random.default_rng(1)
def make_tones(length, count=90):
    device = np.arange(count) % 3
    iq = np.exp(2j * np.pi * (0.1 * device[:, None] * np.arange(length) + rng.random((count, 1))))
    return (iq + 0.1 * rng.standard_normal(iq.shape)).astype("complex64"), device
iq, device = make_tones(100)
)";

class Bursts : public CommandLineTest {
 protected:
  void run_with_tones(const std::string& script) const { run_python(kToneScript + script); }
  nlohmann::json run_json(const std::string& command) const {
    return expect_success(command).parse_json_lines().at(0);
  }
};

TEST_F(Bursts, EveryRecipeAcceptsAnyLength) {
  run_with_tones(
      "for n in (21, 401, 5000): np.savez(f'{n}.npz', **dict(zip(('iq', 'device'), make_tones(n, "
      "30))))");
  for (const std::string recipe :
       {"robust", "psd-knn", "bispectrum-knn", "cvcnn --epochs 1", "dann --epochs 1",
        "tripletcnn --epochs 1", "tripletdann --epochs 1 --augment fresh", "cis-cnn2d --epochs 1",
        "complex-resnet --epochs 1 --augment stored --augment-channels 1"}) {
    for (const std::string set : {"21.npz", "401.npz", "5000.npz"}) {
      expect_success(
          ("rfprint train --overwrite -o model " + set).append(" --recipe ").append(recipe));
      const nlohmann::json line = run_json("rfprint identify model " + set);
      EXPECT_TRUE(line["confidence"] > 0 && line["device"].is_string()) << recipe << set;
    }
  }
}

TEST_F(Bursts, SimilarFskTransmittersAreIdentified) {
  run_python(R"(
rng = np.random.default_rng(0)
index, cfo, image = rng.normal([[0.5], [0], [0]], [[0.02], [1e-3], [0.03]], (3, 20))
device, time = np.arange(1200)[:, None] % 20, np.arange(512)
for name in ("training", "test"):
    phase = np.repeat(rng.choice([-1, 1], (1200, 128)), 4, 1).cumsum(1) * np.pi * index[device] / 4
    iq = np.exp(1j * phase) + image[device] * np.exp(-1j * phase)
    iq *= np.exp(1j * (cfo[device] * time + rng.uniform(0, 7, (1200, 1))))
    iq += rng.normal(0, 0.07, (1200, 1024)).view(complex)
    np.savez(name, iq=iq.astype("complex64"), device=device[:, 0])
)");
  expect_success("rfprint train training.npz -o model");
  EXPECT_GT(run_json("rfprint eval model test.npz --json")["accuracy"], 0.55);
}

TEST_F(Bursts, RealBleBurstsAreIdentifiedAtAnotherPosition) {
  NEEDS_PUBLIC_DATA();
  run_python(R"(
import os
z = np.load(os.environ["RFPRINT_TEST_DATA"] + "/ble-two-positions.npz")
for name in ("pos1", "pos2"):
    mask = z["channel"] == name
    np.savez(name, iq=z["iq"][mask], device=z["device"][mask], sample_rate=z["sample_rate"])
)");
  for (const std::string recipe : {"robust", "psd-knn", "bispectrum-knn", "complex-resnet"}) {
    expect_success("rfprint train pos1.npz --overwrite -o model --recipe " + recipe);
    EXPECT_GE(
        run_json("rfprint eval model pos2.npz --json --overwrite --report out.html")["accuracy"],
        0.97)
        << recipe;
  }
}

TEST_F(Bursts, ResultsAreIndependentOfNumPyLayoutAndDtype) {
  run_with_tones(R"(
names = device.astype(str)
np.savez("plain", iq=iq, device=names)
np.savez_compressed("1", iq=np.asfortranarray(iq.astype(">c16")), device=device.astype(">i2"), other=[{}])
np.savez("2", iq=np.stack([iq.real, iq.imag], -1), device=device[:, None].astype(float))
np.savez("3", iq=np.stack([iq.real, iq.imag], 1), device=names.astype("S"))
np.savez("4", iq=np.pad(iq, ((0, 0), (5, 50))), device=names.astype(">U9"))
np.savez("named", iq=iq, device=np.array(["café", "機器", "😀"])[device], channel="lab")
)");
  expect_success("rfprint train plain.npz -o model --recipe psd-knn");
  const auto identify_file = [&](const std::string& file) {
    return expect_success("rfprint identify model " + file + " | cut -d, -f3-").standard_output;
  };
  for (const char* file : {"1.npz", "2.npz", "3.npz", "4.npz"})
    EXPECT_EQ(identify_file(file), identify_file("plain.npz")) << file;
  expect_success("rfprint detect plain.npz -o set");
  EXPECT_EQ(identify_file("set"), identify_file("plain.npz"));
  EXPECT_EQ(run_json("rfprint eval model set --json")["accuracy"], 1);
  EXPECT_EQ(run_json("rfprint info named.npz --json")["devices"],
            (nlohmann::json{{"café", 30}, {"機器", 30}, {"😀", 30}}));
}

TEST_F(Bursts, ShortAndZeroBurstsAreSkippedAndCounted) {
  run_with_tones(
      "iq[0] = 0; iq[1, 5:] = 0; iq[2, 30:] = 0\n"
      "np.savez('set', iq=iq, device=device); np.savez('none', iq=iq[:, :0], device=device)");
  for (const std::string recipe :
       {"robust", "psd-knn", "bispectrum-knn", "complex-resnet --epochs 2"}) {
    EXPECT_THAT(expect_success("rfprint train set.npz --overwrite -o model --recipe " + recipe)
                    .standard_error,
                HasSubstr("1 empty or all zero, 2 too short"));
    const nlohmann::json scores =
        run_json("rfprint eval model set.npz --json --overwrite --report out.html");
    EXPECT_EQ(scores["count"], 87);
    EXPECT_EQ(scores["skipped"]["too short"], 2);
    const auto lines = expect_success("rfprint identify model set.npz").parse_json_lines();
    EXPECT_EQ(lines.at(0)["reason"], "empty or all zero");
    EXPECT_TRUE(lines.at(1)["device"].is_null());
    EXPECT_TRUE(lines.at(3)["confidence"] > 0);
  }
  EXPECT_EQ(expect_success("rfprint features set.npz -o psd.npy").parse_json_lines().size(), 87U);
  expect_failure("rfprint train none.npz -o other", 1, "too short, empty or zero");
  expect_failure("rfprint features none.npz -o other", 1, "90 empty");
}

TEST_F(Bursts, InvalidFileErrorsNameTheCause) {
  run_with_tones(R"(
np.savez("good", iq=iq, device=device, sample_rate=2e6)
np.savez("faster", iq=iq, device=device, sample_rate=4e6)
np.savez("unnamed", iq, iq)
np.savez("real", iq=iq.real, device=device)
np.savez("few", iq=iq, device=device[:7])
np.savez("pickled", iq=iq, device=device.astype(object))
iq[4, 9] = np.nan
np.savez("nan", iq=iq, device=device)
)");
  expect_success(
      "head -c 30000 good.npz >cut.npz && rfprint train good.npz -o model --recipe psd-knn");
  const std::string train = "rfprint train -o out --recipe psd-knn ";
  expect_failure(train + "unnamed.npz", 1, "--variable");
  expect_failure(train + "real.npz", 1, "not complex");
  expect_failure(train + "few.npz", 1, "has 7 labels");
  expect_failure(train + "pickled.npz", 1, "pickled");
  expect_failure(train + "nan.npz", 1, "sample 9 of burst 4");
  expect_failure(train + "cut.npz", 1, "truncated");
  expect_failure(train + "good.npz faster.npz", 1, "one rate");
  expect_failure("rfprint identify model faster.npz", 1, "at 4 MS/s");
}

TEST_F(Bursts, FeaturesLoadInNumPyAndMatchSciPy) {
  run_with_tones("np.savez('set', iq=iq, device=device); np.save('iq', iq)");
  expect_success(
      "rfprint train set.npz -o model --recipe complex-resnet --epochs 1 && rfprint features "
      "set.npz --model model -o embedding.npy && "
      "for kind in psd bispectrum stft cis; do rfprint features set.npz --kind $kind -o $kind.npy "
      "|| exit; done");
  run_python(R"(
import scipy.signal
shapes = {"psd": (64,), "bispectrum": (32,), "stft": (3, 64), "cis": (2, 64), "embedding": (64,)}
for kind, shape in shapes.items():
    values = np.load(kind + ".npy")
    assert values.shape == (90, *shape) and np.isfinite(values).all(), kind
    assert values.dtype == ("complex64" if kind == "stft" else "float32")
iq = np.load("iq.npy")
iq /= np.sqrt((abs(iq) ** 2).mean(1, keepdims=True))
_, psd = scipy.signal.welch(iq, nperseg=64, detrend=False, return_onesided=False)
np.testing.assert_allclose(np.load("psd.npy"), np.fft.fftshift(psd, 1), atol=1e-4)
)");
  expect_failure("rfprint features set.npz --kind embedding -o out.npy", 2, "--model");
  expect_failure("rfprint features set.npz --bins 100 -o out.npy", 2, "power of two");
}

using Families = CommandLineTest;

TEST_F(Families, OneModelClassifiesOfdmAndDsss) {
  expect_success(
      "rfprint simulate -o mixed --phy mixed --short-preamble --rate 40e6 --placement ml --devices "
      "3 --locations 1 --frames 40 && "
      "rfprint simulate -o slow --devices 3 --locations 1 --frames 4");
  for (const std::string recipe : {"psd-knn", "complex-resnet --epochs 15"}) {
    expect_success("rfprint train mixed --overwrite -o model --recipe " + recipe);
    const nlohmann::json phy =
        expect_success("rfprint info model --json").parse_json_lines().at(0)["phy"];
    EXPECT_EQ(phy["dsss"]["input_samples"], 1024);
    EXPECT_EQ(phy["ofdm"]["training_packets"], 48);
    const nlohmann::json scores =
        expect_success("rfprint eval model mixed --json --overwrite --report out.html")
            .parse_json_lines()
            .at(0);
    EXPECT_EQ(scores["count"], 120);
    EXPECT_GT(scores["accuracy"], 0.9);
  }
  expect_failure("rfprint identify model slow", 1, "the input is at 20 MS/s");
  expect_success("rfprint train slow --overwrite -o model --recipe psd-knn");
  EXPECT_THAT(expect_success("rfprint identify model mixed").standard_error,
              HasSubstr("60 no sub-model"));
}

/// The file is a robust model of both PHYs, with a roster.
TEST_F(Families, VersionTwoFilesIdentifySameDevices) {
  const auto lines =
      expect_success(
          R"(rfprint identify "$RELEASED"/version-2.model "$RELEASED"/version-2.packets)")
          .parse_json_lines();
  // enroll stores the model at the current format version.
  expect_success(
      R"(rfprint enroll "$RELEASED"/version-2.model --rename router=router -o migrated)");
  EXPECT_EQ(expect_success(R"(rfprint identify migrated "$RELEASED"/version-2.packets)")
                .parse_json_lines(),
            lines);
  const auto released = expect_success(R"(cat "$RELEASED"/version-2.jsonl)").parse_json_lines();
  ASSERT_EQ(lines.size(), 6U);
  for (size_t i = 0; i < lines.size(); ++i) {
    for (const auto& [field, value] : released.at(i).items()) {
      // These fields derive from the likelihood ratio, which version 2 did not have.
      if (field == "novelty" || field == "confidence") continue;
      if (value.is_number()) {
        EXPECT_NEAR(lines[i][field], value, 1e-3 + 1e-3 * std::abs(value.get<double>())) << field;
      } else {
        EXPECT_EQ(lines[i][field], value);
      }
    }
  }
}

TEST_F(Families, VersionOneFilesGiveReleasedOutput) {
  const auto lines =
      expect_success(
          R"(rfprint identify "$RELEASED"/version-1.model "$RELEASED"/version-1.packets)")
          .parse_json_lines();
  const auto released = expect_success(R"(cat "$RELEASED"/version-1.jsonl)").parse_json_lines();
  ASSERT_EQ(lines.size(), 4U);
  for (size_t i = 0; i < lines.size(); ++i) {
    for (const auto& [field, value] : released.at(i).items()) {
      EXPECT_TRUE(field == "confidence" || lines[i][field] == value) << field;
    }
    EXPECT_NEAR(lines[i]["confidence"], released[i]["confidence"], 2e-4);
  }
}

TEST_F(Families, IqTableParsingIsIndependentOfCsvDialect) {
  expect_success("rfprint simulate -o . --devices 2 --locations 1 --frames 1");
  run_python(R"(
rows = np.fromfile("sl-location-000.sigmf-data", "<i2").reshape(-1, 2) / 32768
def save(name, head, line, tail=""):
    open(name, "w", newline="", encoding="utf-8").write(head + "".join(line(*map(repr, r)) for r in rows.tolist()) + tail)
save("clean.csv", "", lambda i, q: f"{i},{q}\n")
save("1.CSV", "\ufeffCapture 7;\r\n\r\nI;Q\r\n", lambda i, q: f"{i};{q}\r\n".replace(".", ","), ";\r\n\r\n")
save("2.csv", "time, Q, I\n", lambda i, q: f'0, "{q}", {i}\n\n')
save("3.txt", "# I Q\r", lambda i, q: f"  {i}   {q}\r")
save("three.csv", "", lambda i, q: f"0,{i},{q}\n")
save("nan.csv", "", lambda i, q: f"{i},{q}\n", "1,nan\n")
)");
  const auto detect_frames = [&](const std::string& file) {
    return expect_success("rfprint detect --rate 20e6 --wifi-channel 6 " + file + " | cut -d, -f3-")
        .standard_output;
  };
  const std::string expected = detect_frames("*-meta");
  EXPECT_THAT(expected, HasSubstr("02:00:00:01:00:02"));
  for (const char* file : {"clean.csv", "1.CSV", "2.csv", "3.txt"})
    EXPECT_EQ(detect_frames(file), expected) << file;
  expect_failure("rfprint detect --rate 20e6 three.csv", 1, "3 columns");
  expect_failure("rfprint detect --rate 20e6 nan.csv", 1, "'nan' is not a finite number");
  expect_failure("rfprint detect clean.csv", 1, "--rate");
}

}  // namespace
}  // namespace rfprint::test
