"""Pictures as inputs, beside what Pillow makes of the same files."""

import importlib.util
import itertools

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from samples import copy_source, noise, onnx_writer, png, write_wav
from support import CommandTest, require

Image = ImageOps = None
ORIENTATION = 0x112


def setUpModule():
    global Image, ImageOps
    require(importlib.util.find_spec("PIL"), "Pillow")
    from PIL import Image, ImageOps


def scene(width=53, height=37, seed=0):
    """Smooth colours, with no symmetry."""
    corners = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(corners).resize((width, height), Image.BICUBIC)


class PictureTest(CommandTest):
    def save(self, picture, name, **options):
        picture.save(self.write(name, b""), **options)
        return name

    def decode(self, *words, shape):
        self.gpnpu("decode", *words, "--shape", "x".join(map(str, shape)), "-o", "x.npy")
        return np.load(self.folder / "x.npy")

    def check_near(self, ours, theirs, mean, worst):
        errors = abs(ours - np.asarray(theirs, float))
        self.assertLessEqual(errors.mean(), mean)
        self.assertLessEqual(errors.max(), worst)


class DecodingTest(PictureTest):
    def check(self, picture, name, mean=0, worst=0, **options):
        with self.subTest(name=name, mode=picture.mode, **options):
            with Image.open(self.folder / self.save(picture, name, **options)) as again:
                expected = np.asarray(ImageOps.exif_transpose(again).convert("RGB"))
            self.check_near(self.decode(name, shape=(1, *expected.shape))[0], expected, mean, worst)

    def test_lossless_pictures_are_exact(self):
        translucent = scene()
        translucent.putalpha(scene(seed=1).convert("L"))
        for mode in ["RGB", "L", "P", "1"]:
            self.check(scene().convert(mode), "a.png")
            self.check(scene().convert(mode), "a.bmp")
        self.check(scene().quantize(13), "a.png", bits=4, transparency=3)
        self.check(translucent, "a.png")
        self.check(translucent.convert("LA"), "a.png")
        self.check(translucent, "a.bmp")
        self.check(translucent, "a.webp", lossless=True)
        self.check(scene(), "really a png.JPG", format="png")
        self.check(scene(), "no suffix", format="png")

    def test_lossy_pictures_are_as_near_as_decoders_come(self):
        for mode in ["RGB", "L"]:
            self.check(scene().convert(mode), "a.jpg", 0.6, 4, subsampling=0)
        inks = np.dstack([scene(), scene(seed=1).convert("L")])
        for subsampling in [0, 2]:
            self.check(
                Image.fromarray(inks, "CMYK").resize((160, 120)),
                "a.jpg",
                1.2,
                8,
                subsampling=subsampling,
            )
        for size, subsampling in itertools.product([(160, 120), (161, 121)], [1, 2]):
            self.check(scene(*size), "a.jpg", 0.6, 5, subsampling=subsampling, progressive=True)
        self.check(scene(400, 300).resize((20, 16)), "a.jpg", 0.6, 5, subsampling=2)
        self.check(scene(160, 120), "a.webp", 1, 8)
        translucent = scene(160, 120)
        translucent.putalpha(200)
        self.check(translucent, "a.webp", 1, 8)

    def test_sixteen_bits_keep_their_full_scale(self):
        for channels in [1, 2, 3, 4]:
            values = np.random.default_rng(channels).integers(0, 65536, (9, 11, channels))
            self.write("a.png", png(values, ">u2"))
            colours = values[..., :3] if channels > 2 else values[..., :1]
            self.check_near(self.decode("a.png", shape=(1, 9, 11, 3))[0], colours / 257, 0.6, 1.6)

    def test_every_orientation_is_turned_upright(self):
        exif = Image.Exif()
        for orientation in range(1, 9):
            exif[ORIENTATION] = orientation
            exif.endian = "<>"[orientation % 2]
            self.check(scene(), "a.png", exif=exif.tobytes())
            self.check(scene(), "a.webp", exif=exif.tobytes(), lossless=True)
            self.check(scene(), "a.jpg", 0.6, 4, exif=exif.tobytes(), subsampling=0)

    def test_each_fit_both_larger_and_smaller(self):
        self.save(scene(120, 80), "wide.png")
        self.save(scene(120, 80).transpose(Image.TRANSPOSE), "tall.png")
        for side in [30, 180]:
            size = side, side
            for fit, expected in {
                "stretch": scene(120, 80).resize(size, Image.BILINEAR),
                "crop": ImageOps.fit(scene(120, 80), size, Image.BILINEAR),
                "letterbox": ImageOps.pad(scene(120, 80), size, Image.BILINEAR, (114,) * 3),
            }.items():
                with self.subTest(fit=fit, side=side):
                    wide, tall = self.decode(
                        "wide.png", "tall.png", "--fit", fit, shape=(1, *size, 3)
                    )
                    self.check_near(wide, expected, 0.6, 5)
                    self.check_near(tall.transpose(1, 0, 2), expected, 0.6, 5)

    def test_the_layout_follows_the_shape_and_the_values_the_options(self):
        self.save(scene(), "a.png")
        rgb, grey = np.asarray(scene(), float), np.asarray(scene().convert("L"))
        for shape in [(1, 3, 37, 53), (3, 37, 53)]:
            assert_array_equal(self.decode("a.png", shape=shape)[0], rgb.transpose(2, 0, 1))
        for shape in [(1, 1, 37, 53), (1, 37, 53, 1), (1, 37, 53), (37, 53)]:
            assert_allclose(self.decode("a.png", shape=shape).squeeze(), grey, atol=1)
        (thrice,) = self.decode("a.png", "--colour=grey", shape=(37, 53, 3))
        assert_allclose(thrice, np.dstack([grey] * 3), atol=1)
        options = "--colour=BGR", "--mean=[10, 20, 30]", "--std=2,4,8"
        (scaled,) = self.decode("a.png", *options, shape=(37, 53, 3))
        assert_array_equal(scaled, (rgb[..., ::-1] - [10, 20, 30]) / [2, 4, 8])

    def test_what_is_unclear_or_damaged_is_refused(self):
        self.save(scene(), "a.png")
        for options, naming, status in [
            ("--shape 1x3x8x3", "takes no picture", 1),
            ("--shape 1x8x8x4", "takes no picture", 1),
            ("--shape 2x3x8x8", "takes no picture", 1),
            ("--samples 64", "takes no picture", 1),
            ("--shape 1x1x8x8 --mean 1,2,3", "one channel", 1),
            ("--shape 1x3x8x8 --mean 1,2", "one number or three", 2),
            ("--shape 1x3x8x8 --std 0", "above 0", 2),
            ("--shape 1x3x8x8 --mean 0.5 --std 0.25", "give 127.5 and 63.75", 2),
        ]:
            self.refused(
                "decode", "a.png", "-o", "x.npy", *options.split(), naming=naming, status=status
            )
        bad = [self.write("text.png", "no picture").name]
        for suffix in ["jpg", "png", "webp", "bmp"]:
            whole = (self.folder / self.save(scene(160, 120), f"whole.{suffix}")).read_bytes()
            bad.append(self.write(f"cut.{suffix}", whole[: len(whole) * 3 // 4]).name)
        bad.append(self.write("huge.png", png(np.zeros((1, 1, 1)), size=(30000, 30000))).name)
        for name in bad:
            with self.subTest(name):
                self.refused(
                    "decode", name, "--shape=1x3x8x8", "-o", "x.npy", naming=[name, "picture"]
                )


class ProgramTest(PictureTest):
    def setUp(self):
        super().setUp()
        for index in range(3):
            self.save(scene(12, 8, index), f"photos/{index}.png")
        self.pixels = np.asarray(scene(12, 8, 9), float)
        self.save(scene(12, 8, 9), "new.png")

    def compile(self, *options, kind=onnx_writer.FLOAT, shape=(1, 8, 12, 3), status=0):
        """A model that gives its input back."""
        model = onnx_writer.Model()
        model.node("Cast", model.input("x", shape, kind), to=onnx_writer.FLOAT, name="y")
        model.output("y", shape)
        self.write("model.onnx", model.to_bytes())
        words = "compile", "model.onnx", "-o", "p.elf", "--calibrate", "photos", *options
        return self.gpnpu(*words, status=status).stderr

    def seen(self, name="new.png"):
        (run,) = self.run_json("p.elf", name)
        return np.reshape(run["outputs"]["y"], (8, 12, 3))

    def test_the_program_keeps_what_it_was_told(self):
        options = "--colour=bgr", "--mean=120,110,100", "--std=60", "--fit=letterbox"
        self.compile(*options, "--precision=high")
        assert_allclose(self.seen(), (self.pixels[..., ::-1] - [120, 110, 100]) / 60, atol=0.01)
        self.save(scene(9, 30), "tall.jpg")
        (decoded,) = self.decode("tall.jpg", *options, shape=(1, 8, 12, 3))
        assert_allclose(self.seen("tall.jpg"), decoded, atol=0.01)
        assert_array_equal(self.seen("tall.jpg"), self.seen("x.npy"))
        self.gpnpu("validate", "model.onnx", "p.elf", "tall.jpg", "--min-snr=40")

    def test_an_8_bit_input_takes_pixels_as_they_are(self):
        for kind, less in [(onnx_writer.UINT8, 0), (onnx_writer.INT8, 128)]:
            self.assertEqual(self.compile(kind=kind), "")
            assert_allclose(self.seen(), self.pixels - less, atol=0.01)
            self.assertIn(
                "-1 to 1", self.compile("--mean=127.5", "--std=127.5", kind=kind, status=1)
            )

    def test_a_float_input_asks(self):
        self.assertRegex(self.compile(status=1), "--mean and --std.* --mean 127.5 --std 127.5")

    def test_cropping_by_default_is_said_once(self):
        self.assertEqual(self.compile("--std=255", shape=(1, 3, 8, 8)).count("cropped"), 1)
        self.assertEqual(self.compile("--std=255", "--fit=crop", shape=(1, 3, 8, 8)), "")

    def test_free_axes_take_the_size_on_which_the_pictures_agree(self):
        self.assertIn("1x8x12x3", self.compile("--std=1", shape=("n", "h", "w", 3)))
        self.save(scene(7, 5), "photos/3.png")
        said = self.compile("--std=1", shape=("n", "h", "w", 3), status=1)
        self.assertRegex(said, "0.png is 1x8x12x3, but .*3.png is 1x5x7x3.* --shape")

    def test_a_folder_of_both_gives_the_kind_that_the_program_takes(self):
        write_wav(self.folder / "photos/memo.wav", noise(64))
        self.compile("--std=255")
        self.assemble(copy_source(64))
        for program, names in [
            ("p.elf", ["0.png", "1.png", "2.png"]),
            ("program.elf", ["memo.wav"]),
        ]:
            runs = self.run_json(program, "photos")
            self.assertEqual([run["input"] for run in runs], [f"photos/{name}" for name in names])
