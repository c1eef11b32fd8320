"""`import modelc`, as it is installed."""

import multiprocessing
import os
import pickle
import shutil
import sys
import threading
import time
import unittest.mock
from concurrent.futures import ThreadPoolExecutor

import modelc
import models
import numpy as np
import onnx.parser
from models import FIXTURES, InFolder, dense, dense_answer, rows

RESHAPE = """<ir_version: 8, opset_import: ["": 17]>
    g (float[2, 6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }"""
SUM = """<ir_version: 8, opset_import: ["": 17]>
    g (float[n] a, float[m] b) => (float[?] sum, int64[1, ?] places) { sum = Add(a, b) places = NonZero(a) }"""
TOWNS = """<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 2]>
    g (string[n, 1] town) => (string[n] label, float[n, 2] scores) {
        size = ai.onnx.ml.LabelEncoder<keys_strings = ["Bath", "York"], values_floats = [1.0, -1.0], default_float = 2.0>(town)
        label, scores = ai.onnx.ml.LinearClassifier<classlabels_strings = ["south", "north"],
            coefficients = [1.0, -1.0], intercepts = [0.0, 0.0]>(size) }"""


class Sessions(InFolder):
    def builds(self):
        return len(list(self.folder.glob("cache/sessions/*[0-9a-f].modelc-program")))

    def test_it_stands_in_for_onnx_runtime(self):
        settings = modelc.SessionOptions()
        settings.graph_optimization_level = 99
        session = modelc.InferenceSession(self.write("m.json", dense()), settings, providers=["CPUExecutionProvider"])
        self.assertEqual(session.get_inputs(), [("x", "tensor(float)", ["rows", 4])])
        self.assertEqual(session.get_outputs()[0].name, "y")
        (self.folder / "m.json").unlink()
        for names in (None, None, [], ["y"], ("y",)):
            self.assert_close(session.run(names, {"x": rows(2)}), [dense_answer(rows(2))])
        self.assert_close(session.run(output_names=None, input_feed={"x": rows(2).tolist()})[0], dense_answer(rows(2)))

    def test_sizes_widen_to_a_range_and_builds_are_cached(self):
        for _ in range(2):
            session = modelc.compile(dense())
            for count in (3, 3, 5, 5, 1, 16, 3, 40, 7, 64):
                self.assert_close(session.run(None, {"x": rows(count)})[0], dense_answer(rows(count)))
            self.assertEqual(self.builds(), 3)
        self.assertEqual((self.folder / "cache/sessions").stat().st_mode & 0o077, 0)
        doubled = 2 * models.WEIGHTS
        self.assert_close(
            modelc.compile(dense(weights=doubled)).run(None, {"x": rows(3)})[0], dense_answer(rows(3), doubled)
        )

    def test_a_changed_weights_file_is_compiled_again(self):
        model = self.write(
            "m.json", dense(1).replace(models.json.dumps(models.stored(models.WEIGHTS)).encode(), b'{"file": "w.npy"}')
        )
        for weights in (models.WEIGHTS, -models.WEIGHTS):
            np.save(self.folder / "w.npy", weights)
            self.assert_close(modelc.compile(model).run(None, {"x": rows(1)})[0], dense_answer(rows(1), weights))

    def test_it_works_without_a_cache(self):
        os.environ["MODELC_CACHE"] = ""
        self.assert_close(modelc.compile(dense(2)).run(None, {"x": rows(2)})[0], dense_answer(rows(2)))

    def test_an_input_may_decide_a_shape(self):
        session, x = modelc.compile(onnx.parser.parse_model(RESHAPE)), np.arange(12, dtype=np.float32).reshape(2, 6)
        for shape in ([3, 4], [4, 3], [3, 4]):
            self.assert_close(session.run(None, {"x": x, "shape": np.array(shape)})[0], x.reshape(shape))
        self.assertEqual(self.builds(), 2)

    def test_outputs_may_vary_and_a_size_of_one_still_broadcasts(self):
        session = modelc.compile(onnx.parser.parse_model(SUM))
        for a, b in [(2, 2), (5, 5), (5, 5), (4, 1), (4, 1), (0, 0)]:
            feed = {"a": np.arange(a, dtype=np.float32), "b": np.ones(b, np.float32)}
            places, total = session.run(["places", "sum"], feed)
            self.assert_close(total, feed["a"] + feed["b"])
            self.assert_close(places, np.nonzero(feed["a"]))

    def test_texts_go_in_and_come_out(self):
        session = modelc.compile(onnx.parser.parse_model(TOWNS))
        self.assertEqual([session.get_inputs()[0].type, session.get_outputs()[0].type], ["tensor(string)"] * 2)
        for _ in range(2):
            labels, scores = session.run(None, {"town": np.array([["York"], ["Bath"], ["Ely"]])})
            self.assertEqual((labels.tolist(), scores[:, 0].tolist()), (["north", "south", "south"], [-1, 1, 2]))
        york = np.full((3, 1), session.category("town", "York"))
        self.assertEqual(session.run(["label"], {"town": york})[0].tolist(), ["north"] * 3)

    def test_random_numbers_go_on_when_sizes_widen(self):
        noise = models.model([{"name": "x", "shape": ["rows", 4]}], [{"op": "RandomUniformLike"}])
        widening, ranged = modelc.compile(noise), modelc.compile(noise, dim={"rows": range(1, 9)})
        for session in (widening, ranged):
            session.seed(7)
        drawn = [[own.run(None, {"x": rows(count)})[0] for own in (widening, ranged)] for count in (2, 2, 3, 2)]
        self.assertTrue(all(np.array_equal(*pair) for pair in drawn))
        self.assertEqual(len({pair[0][0, 0] for pair in drawn}), 4)

    def test_any_layout_gives_the_same_answer(self):
        session, x = modelc.compile(dense(), dim={"rows": range(1, 9)}, threads=2), rows(8)
        unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(8, 4)
        for given in (x, x[::2], x[::-1], np.asfortranarray(x), np.broadcast_to(x[0], (3, 4)), unaligned):
            self.assert_close(session.run(None, {"x": given})[0], dense_answer(given))

    def test_wrong_inputs_are_named(self):
        faults = [
            ({"x": rows(2).astype(np.float64)}, TypeError, "'x' must be float32, not float64"),
            ({"x": rows(2).astype(">f4")}, TypeError, "'x' must be float32"),
            ({"x": rows(2)[:, :3]}, ValueError, "'x' must have the shape"),
            ({"x": rows(2)[0]}, ValueError, "'x' must have the shape"),
            ({"x": [[1e300] * 4]}, ValueError, "'x' has a value"),
            ({}, ValueError, "'x' is missing"),
            ({"x": rows(2), "z": rows(2)}, ValueError, "no input 'z'"),
        ]
        ranged = modelc.compile(dense(), dim={"rows": range(1, 9)})
        for session in (ranged, modelc.compile(dense())):
            session.run(None, {"x": rows(2)})
            for feed, kind, words in faults:
                self.assertRaisesRegex(kind, words, session.run, None, feed)
            self.assertRaisesRegex(ValueError, "no output 'q'", session.run, ["q"], {"x": rows(2)})
        self.assertRaisesRegex(
            ValueError, "'x' has 9 for 'rows', which must be from 1 to 8", ranged.run, None, {"x": rows(9)}
        )
        lookup = models.model(
            [{"name": "i", "type": "i64", "shape": [1]}], [{"op": "Gather", "inputs": ["w", "i"]}], w=models.TAPS
        )
        self.assertRaisesRegex(
            modelc.Error, "index .* out of range", modelc.compile(lookup).run, None, {"i": np.array([3])}
        )

    def test_what_cannot_compile_is_refused_at_once(self):
        self.assertRaisesRegex(modelc.Error, "Sine", modelc.compile, dense().replace(b"Sin", b"Sine"))
        self.assertRaisesRegex(modelc.Error, "missing.onnx", modelc.compile, "missing.onnx")
        self.assertRaisesRegex(TypeError, "'thread'", modelc.compile, dense(), thread=2)
        self.assertRaisesRegex(modelc.Error, "--threads", modelc.compile, dense(), threads=0)

    def test_threads_share_a_session(self):
        session = modelc.compile(dense())

        def work(seed):
            for count in [1, 9, 2] * 100:
                self.assert_close(session.run(None, {"x": rows(count, seed)})[0], dense_answer(rows(count, seed)))

        counter = modelc.compile(models.running_sum(), state={"sum": "next"})
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
            list(pool.map(lambda _: counter.run(None, {"x": np.ones(2, np.float32)}), range(2000)))
        self.assert_close(counter.state("sum"), [2000, 2000])

    def test_a_run_lets_other_threads_go_on(self):
        size = 300
        square = models.model([{"name": "x", "shape": [size, size]}], [{"op": "MatMul", "inputs": ["x", "x"]}])
        session, ticks, is_done = modelc.compile(square, target="portable"), [], threading.Event()

        def tick():
            while not is_done.is_set():
                ticks.append(None)
                time.sleep(0.0001)

        # No thread is then made to give way.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        feed, ticker = {"x": np.ones((size, size), np.float32)}, threading.Thread(target=tick)
        ticker.start()
        before = len(ticks)
        for _ in range(50):
            if len(ticks) == before:
                session.run(None, feed)
        after = len(ticks)
        is_done.set()
        ticker.join()
        self.assertGreater(after, before)

    def test_a_fork_amid_runs_has_whole_states_of_its_own(self):
        counter, one = (
            modelc.compile(models.running_sum(), state={"sum": "next"}, threads=2),
            {"x": np.ones(2, np.float32)},
        )
        plain, is_done = modelc.compile(dense()), threading.Event()

        def in_child():
            before = counter.state("sum")
            self.assert_close(counter.run(None, one)[0], -before - 1)
            self.assert_close(plain.run(None, {"x": rows(2)})[0], dense_answer(rows(2)))

        busy = threading.Thread(target=lambda: [counter.run(None, one) for _ in iter(is_done.is_set, True)])
        busy.start()
        self.addCleanup(busy.join)
        self.addCleanup(is_done.set)
        for _ in range(5):
            child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
            child.start()
            child.join(120)
            self.assertEqual(child.exitcode, 0)

    def test_a_pickle_carries_the_files(self):
        shutil.copytree(FIXTURES / "digits", self.folder / "digits")
        session = modelc.compile(self.folder / "digits/net.json", calibrate=self.folder / "digits/samples")
        feed, pickled = {"image": np.load(FIXTURES / "digits/samples/seven.npy")}, pickle.dumps(session)
        shutil.rmtree(self.folder / "digits")
        self.assertRaisesRegex(modelc.Error, "has changed", pickle.dumps, session)
        copy = pickle.loads(pickle.dumps(pickle.loads(pickled)))
        self.assertEqual(copy.run(None, feed)[0].argmax(), 7)
        self.assert_close(copy.run(None, feed), session.run(None, feed))

    def test_dask_spreads_it_over_processes(self):
        import dask.bag

        session, batches = modelc.compile(dense()), [rows(2, seed) for seed in range(6)]
        work = dask.bag.from_sequence(batches, npartitions=3).map(
            lambda x: (os.getpid(), session.run(None, {"x": x})[0])
        )
        processes, answers = zip(*work.compute(scheduler="processes", num_workers=2), strict=True)
        self.assertNotIn(os.getpid(), processes)
        self.assert_close(answers, [dense_answer(x) for x in batches])

    def test_a_stream_gives_the_whole_signal(self):
        session, signal = modelc.compile(models.smoothing(), stream="x:2=4"), rows(3).reshape(1, 1, 12)[..., :10]
        blocks = [session.run(None, {"x": signal[..., start : start + 4]})[0] for start in (0, 4)]
        whole = np.concatenate([*blocks, session.flush(x=signal[..., 8:])["y"]], -1)[0, 0, session.stream_delay["y"] :]
        self.assert_close(whole, np.correlate(signal[0, 0], models.TAPS, "same"))

    def test_the_text_calls_give_what_transformers_does(self):
        chat, want = modelc.compile(FIXTURES / "checkpoints/chat", target="portable"), models.recorded("chat")
        pieces = []
        self.assertEqual(chat.generate(want["raw"], pieces.append, max_tokens=9), want["continued"]["text"])
        self.assertEqual("".join(pieces), want["continued"]["text"])
        self.assertEqual(chat.generate(want["raw"], max_tokens=9, repetition_penalty=3), want["penalised"]["text"])
        self.assertRaises(ZeroDivisionError, chat.generate, want["raw"], lambda _: 1 / 0)
        self.assertRaisesRegex(modelc.Error, "own callback", chat.generate, want["raw"], lambda _: chat.reset())
        self.assertRaisesRegex(modelc.Error, "too long", chat.chat, "a b " * 99)
        self.assertRaisesRegex(modelc.Error, "no call 'embed'", chat.embed, "a")
        chat.reset()
        self.assertEqual(
            [chat.chat(own, max_tokens=9) for own in want["messages"]], [own["text"] for own in want["replies"]]
        )
        self.assertEqual(chat.detokenize(want["continued"]["tokens"]), want["continued"]["text"])

        encoder, want = (
            modelc.compile(FIXTURES / "checkpoints/roberta-masked", target="portable"),
            models.recorded("roberta-masked"),
        )
        self.assertEqual(encoder.tokenize(*want["texts"]), want["tokens"])
        np.testing.assert_allclose(encoder.embed(*want["texts"]), want["scores"], atol=1e-4)
        for name, call in [("bert-reranker", modelc.Session.classify), ("bert-tokens", modelc.Session.tag)]:
            session, want = modelc.compile(FIXTURES / "checkpoints" / name, target="portable"), models.recorded(name)
            np.testing.assert_allclose(call(session, *want["texts"]), want["scores"], atol=1e-4)
        speech = modelc.compile(FIXTURES / "checkpoints/speech", target="portable")
        self.assertEqual(speech.transcribe(models.chirp(), "de"), models.recorded("speech")["de"]["text"])

    def test_the_example_finds_the_nearest_sentence(self):
        sentences = ["A man is eating food.", "A cheetah chases its prey.", "A man is eating a piece of bread."]
        printed = self.command(sys.executable, FIXTURES.parent / "examples/embeddings/search.py", *sentences)
        # As ONNX Runtime has them.
        self.assertEqual(printed, "0.755 A man is eating a piece of bread.\n0.196 A cheetah chases its prey.\n")

    def test_a_compiler_from_pypi_will_do(self):
        with unittest.mock.patch.dict(os.environ, PATH=str(self.folder)):
            with unittest.mock.patch("modelc._installation.find_spec", return_value=None):
                self.assertRaisesRegex(modelc.Error, r'pip install "modelc-cli\[compiler\]"', modelc.compile, dense(1))
            self.assert_close(modelc.compile(dense(1)).run(None, {"x": rows(1)})[0], dense_answer(rows(1)))
            self.command("modelc", "package", self.write("m.json", dense(1)), "--for", "js", "-o", "js")
        script = "const model = await (await import('./js/index.js')).load(); console.log(model.run({x: [1, 0, 0, 0]}).y.data[0])"
        self.assert_close(
            float(self.command("node", "--input-type=module", "-e", script)), np.sin(models.WEIGHTS[0, 0])
        )
