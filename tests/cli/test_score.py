"""gpnpu score, against the organisers' figures and against the definitions worked out in NumPy."""

import json

import numpy as np
from samples import copy_source, write_wav
from support import ASVSPOOF, CommandTest, require_shared

METRICS = ASVSPOOF / "metrics"
SCORE = ["score", "--protocol", "keys", "--scores", "scores"]
VERIFIER = ["--asv-protocol", "asv-keys", "--asv-scores", "asv-scores"]


def error_rates(genuine, false):
    """The thresholds, and the miss and false alarm rates just above each. Scores all differ."""
    thresholds = np.sort([-np.inf, *genuine, *false])[:, None]
    return thresholds, (genuine <= thresholds).mean(1), (false > thresholds).mean(1)


def by_definition(bonafide, spoofs, verifier, has_floor=True):
    """`verifier` is the scores of its target, nontarget and spoof trials."""
    thresholds, misses, alarms = error_rates(*verifier[:2])
    target, nontarget, spoof = (
        np.mean(scores >= thresholds[np.argmin(abs(misses - alarms))]) for scores in verifier
    )
    floor = 0.9405 * (1 - target) + 0.095 * nontarget
    miss, alarm, floor = 0.9405 - floor, 0.5 * spoof, floor * has_floor
    _, misses, alarms = error_rates(bonafide, spoofs)
    equal, bayes = np.argmin(abs(misses - alarms)), -np.log(1.9)
    return {
        "eer": (misses[equal] + alarms[equal]) / 2,
        "min_tdcf": min(floor + miss * misses + alarm * alarms) / (floor + min(miss, alarm)),
        "min_dcf": min(1.9 * misses + alarms),
        "act_dcf": 1.9 * np.mean(bonafide < bayes) + np.mean(spoofs >= bayes),
        "cllr": (np.log2(1 + np.exp(-bonafide)).mean() + np.log2(1 + np.exp(spoofs)).mean()) / 2,
    }


class ScoreTest(CommandTest):
    def figures(self, *words):
        return json.loads(self.gpnpu(*words, "--json").stdout)

    def assert_figures(self, figures, expected):
        for name, value in expected.items():
            self.assertAlmostEqual(figures[name], value, delta=1e-6, msg=name)


class Published(ScoreTest):
    def test_every_figure_of_the_organisers_programs(self):
        require_shared()
        verifier = ["--asv-protocol", METRICS / "asv_keys_2021.txt"]
        verifier += ["--asv-scores", METRICS / "asv_scores.txt"]
        for case, expected in json.loads((METRICS / "expected.json").read_text()).items():
            keys, _, subset = case.partition(", ")
            words = ["score", "--protocol", METRICS / keys, "--scores", METRICS / "scores.txt"]
            words += verifier if subset else []
            words += ["--subset", subset] if subset == "progress" else []
            self.assert_figures(self.figures(*words), expected)


class MadeUp(ScoreTest):
    """Has 300 trials in 2021's form, with scores that a 16-bit clip can hold."""

    def setUp(self):
        super().setUp()
        random = np.random.default_rng(3)
        self.names = np.array([f"LA_E_{n}" for n in range(300)])
        self.kinds = random.choice(["target", "nontarget", "spoof"], 300)
        self.codecs = random.choice(["alaw", "gsm"], 300)
        self.subsets = random.choice(["eval", "progress"], 300)
        self.spoofed = self.kinds == "spoof"
        self.attacks = np.where(self.spoofed, random.choice(["A07", "A08"], 300), "bonafide")
        self.keys = np.where(self.spoofed, "spoof", "bonafide")
        self.scores = (random.permutation(300) * 100 - 8000 - 15050 * self.spoofed) / 32768
        self.asv = random.normal(size=300) - 2 * (self.kinds == "nontarget") - self.spoofed
        conditions = self.names, self.codecs, self.attacks
        self.lines("keys", "S {} {} tx {} {} notrim {}", *conditions, self.keys, self.subsets)
        self.lines("asv-keys", "S {} {} tx {} {} notrim {}", *conditions, self.kinds, self.subsets)
        self.lines("scores", "{} {}", self.names, self.scores)
        self.lines("asv-scores", "S {} {}", self.names[::-1], self.asv[::-1])

    def lines(self, name, form, *columns, heading=""):
        self.write(name, heading + "".join(map((form + "\n").format, *columns)))

    def expected(self, chosen, **options):
        verifier = [self.asv[chosen & (self.kinds == k)] for k in ("target", "nontarget", "spoof")]
        bonafide, spoofs = self.scores[chosen & ~self.spoofed], self.scores[chosen & self.spoofed]
        return by_definition(bonafide, spoofs, verifier, **options)

    def test_each_subset_attack_and_codec(self):
        for subset, words in {"eval": [], "progress": ["--subset", "Progress"]}.items():
            figures, chosen = self.figures(*SCORE, *VERIFIER, *words), self.subsets == subset
            self.assert_figures(figures, self.expected(chosen))
            self.assertEqual([row["attack"] for row in figures["attacks"]], ["A07", "A08"])
            self.assertEqual([row["codec"] for row in figures["codecs"]], ["alaw", "gsm"])
            for row in figures["attacks"]:
                own = ~self.spoofed | (self.attacks == row["attack"])
                self.assert_figures(row, self.expected(chosen & own))
            for row in figures["codecs"]:
                self.assert_figures(row, self.expected(chosen & (self.codecs == row["codec"])))
        pooled = self.figures(*SCORE, *VERIFIER, "--subset", "all")
        self.assert_figures(pooled, self.expected(np.full(300, True)))
        self.refused(*SCORE, "--subset", "hidden", naming=["'hidden'", "progress"])
        self.write("keys", (self.folder / "keys").read_text().replace(" eval\n", " evl\n", 1))
        self.refused(*SCORE, naming=["keys: line", "'evl' is not one of"])

    def test_the_verifier_of_2019_has_its_keys_inside_and_no_floor(self):
        self.lines("keys", "S {} - {} {}", self.names, self.attacks, self.keys)
        self.lines("asv-2019", "{} {} {}", self.attacks, self.kinds, self.asv)
        figures = self.figures(*SCORE, "--asv-scores", "asv-2019")
        self.assert_figures(figures, self.expected(np.full(300, True), has_floor=False))
        own = ~self.spoofed | (self.attacks == "A07")
        self.assert_figures(figures["attacks"][0], self.expected(own, has_floor=False))
        self.refused(*SCORE, "--asv-scores", "asv-scores", naming="--asv-protocol")

    def test_score_files_in_other_forms_give_the_same(self):
        clean = self.gpnpu(*SCORE).stdout
        self.assertRegex(clean, r"subset eval\n\nEqual error rate.*%\nminDCF")
        for form, heading in [
            ("{0}\t{1}\r", "\ufefffilename\tcm-score\r\n"),
            ("{0} {2} {3} {1:.17e}", "other 1.5\n"),
            ("S {0} {1} {3}", "# speaker, trial, score, key\n"),
            ('"flac/{0}.flac",{1}\n{0},{1}', ""),
        ]:
            columns = self.names, self.scores, self.attacks, self.keys
            self.lines("scores", form, *columns, heading=heading)
            self.assertEqual(self.gpnpu(*SCORE).stdout, clean, form)

    def test_what_would_bend_the_figures_is_refused(self):
        name = self.names[self.subsets == "eval"][0]
        others = self.names != name
        for heading, cause in [
            ("", f"no score for 1 of the {sum(self.subsets == 'eval')} trials"),
            (f"{name} nan\n", "line 1: the score nan is not a finite"),
            (f"{name};-5,88\n", "line 1: has two numbers"),
            (f"{name} high\n", "line 1: has no score"),
            (f"{name} 1\n{name} 2\n", "line 2"),
        ]:
            self.lines("scores", "{} {}", self.names[others], self.scores[others], heading=heading)
            self.refused(*SCORE, naming=["scores: ", cause])
        self.lines("asv-scores", "S {} {}", self.names[others], self.asv[others])
        self.refused(*SCORE, *VERIFIER, naming=["asv-scores: has no score", name])
        self.refused(*SCORE, *VERIFIER[:2], naming="--asv-scores", status=2)
        self.lines("keys", "{}", self.names)
        self.lines("scores", "{} {}", self.names, self.scores)
        self.refused(*SCORE, naming="needs both")

    def test_eval_gives_the_same_figures_and_every_score(self):
        self.assemble(copy_source(2, output="logit", kept=1))
        for name, score in zip(self.names, self.scores, strict=True):
            write_wav(self.folder / f"clips/{name}.wav", [score, 0.9])
        words = ["eval", "program.elf", "--protocol", "keys", "clips", "--db", "e.db", *VERIFIER]
        for subset in "eval", "progress":
            figures = self.figures(*words, "--subset", subset, "--scores", "ours")
            self.assert_figures(figures, self.expected(self.subsets == subset))
            self.assertEqual(figures["scored"], sum(self.subsets == subset))
        self.assertEqual(self.count_runs("e.db"), 300)
        self.assertIn(f"{figures['min_tdcf']:.4f}", self.gpnpu("report", "e.db").stdout)
        ours = np.loadtxt(self.folder / "ours", usecols=1)
        np.testing.assert_allclose(ours, self.scores, rtol=1e-8)

        self.lines("keys", "{}\t{}", self.names, self.keys, heading="filename\tcm-label\n")
        figures = self.figures(*words[:5], "--scores", "ours")
        self.assertRegex((self.folder / "ours").read_text(), r"\Afilename\tcm-score\nLA_E_0\t")
        self.assertEqual(self.figures(*SCORE[:-1], "ours")["min_dcf"], figures["min_dcf"])
