"""Rows of calls.toml and summaries of back ends, on stand-ins that fail in a way which envcheck cannot follow."""

import pytest
from support import run

# The stand-ins hide their work in exec, so only the row can tell what a call needs.
NEEDS = """
def needs(*names):
    exec("import importlib.util; assert any(map(importlib.util.find_spec, names))", {"names": names})
"""
PANDAS = {
    "pandas/__init__.py": """
        __version__ = "2.2.3"
        from pandas.core.frame import DataFrame
        from pandas.io.excel._base import ExcelFile, ExcelWriter, read_excel
        from pandas.io.parquet import read_parquet
    """,
    "pandas/core/generic.py": f"""{NEEDS}
class NDFrame:
    def to_excel(self, excel_writer, engine=None):
        engine or excel_writer.endswith(".ods") or needs("xlsxwriter", "openpyxl")
""",
    "pandas/core/frame.py": """
        from pandas.core.generic import NDFrame, needs
        class DataFrame(NDFrame):
            def to_parquet(self, path, engine="auto"):
                engine != "auto" or needs("pyarrow", "fastparquet")
    """,
    "pandas/io/excel/_base.py": """
        from pandas.core.generic import needs
        class ExcelWriter:
            def __new__(cls, path, engine=None):
                engine or needs("xlsxwriter", "openpyxl")
        class ExcelFile:
            def __init__(self, path_or_buffer, engine=None):
                engine or needs("openpyxl")
        def read_excel(io, sheet_name=0, engine=None):
            engine or io.endswith(".ods") or needs("openpyxl")
    """,
    "pandas/io/parquet.py": """
        from pandas.core.generic import needs
        def read_parquet(path, engine="auto"):
            engine != "auto" or needs("pyarrow", "fastparquet")
    """,
}
FASTAPI = {
    "fastapi/__init__.py": "from fastapi.routing import APIRouter\nclass UploadFile: pass",
    "fastapi/params.py": "class Form: pass",
    "fastapi/routing.py": f"""{NEEDS}
class APIRouter:
    def add_api_route(self, path, endpoint):
        endpoint.__annotations__ and needs("python_multipart", "multipart")

    def post(self, path):
        def decorator(function):
            self.add_api_route(path, function)
            return function
        return decorator
""",
}
TRANSFORMERS = {
    "transformers/__init__.py": """
        from transformers.pipelines import pipeline
        from transformers.pipelines.base import AutomaticSpeechRecognitionPipeline
        def is_torch_available():
            return True
    """,
    "transformers/pipelines/__init__.py": """
        def pipeline(task, model=None, config=None, pipeline_class=None, revision=None):
            return eval("lambda audio: isinstance(audio, str) and __import__('subprocess').run('ffmpeg')")
    """,
    "transformers/pipelines/base.py": """
        class Pipeline:
            def __call__(self, inputs): pass
        class AutomaticSpeechRecognitionPipeline(Pipeline): pass
    """,
}
MOVIEPY = {
    "moviepy/__init__.py": "__version__ = '1.0.3'\nfrom moviepy.video.VideoClip import VideoClip",
    "moviepy/video/VideoClip.py": """
        class VideoClip:
            pass
        def resize(clip, size):
            try:
                import cv2
            except ImportError:
                from PIL import Image
                Image.ANTIALIAS
        exec("VideoClip.resize = resize")
    """,
}
XGBOOST = {
    "xgboost/__init__.py": "from xgboost.sklearn import XGBClassifier",
    "xgboost/sklearn.py": """
        import sklearn
        class XGBClassifier:
            def load_model(self, path):
                exec("sklearn.tags")
    """,
}
ROUTE = "@fastapi.APIRouter().post('/')\ndef upload({}):\n    pass"
LISTEN = "transformers.pipeline('automatic-speech-recognition')"


@pytest.fixture
def judge(env, tmp_path, monkeypatch):
    """Gives the errors that are predicted for a program, once a real run has agreed."""
    monkeypatch.setenv("PATH", str(env.prefix / "bin"))
    env.install("pandas", "2.2.3", PANDAS)
    env.install("numpy", "2.0.0")
    env.install("fastapi", files=FASTAPI)
    env.install("transformers", "4.50.0", TRANSFORMERS)
    env.install("moviepy", "1.0.3", MOVIEPY)
    env.install("pillow", "10.4.0", {"PIL/__init__.py": "", "PIL/Image.py": "LANCZOS = 1"})

    def judge(source):
        (script := tmp_path / "app.py").write_text(f"import fastapi, moviepy, pandas, transformers\n{source}")
        errors = env.check(script=script).errors
        assert bool(errors) == bool(run(env.python, "-B", script).returncode)
        return [error.rule for error in errors]

    return judge


@pytest.mark.parametrize(
    ("source", "rule", "cure"),
    [
        ("pandas.DataFrame().to_excel('a.xlsx')", "missing-module", "xlsxwriter"),
        ("pandas.ExcelWriter('a.xlsx')", "missing-module", "openpyxl"),
        ("pandas.read_excel('a.xlsx')", "missing-module", "openpyxl"),
        ("pandas.ExcelFile('a.xlsm')", "missing-module", "openpyxl"),
        ("pandas.DataFrame().to_parquet('a')", "missing-module", "fastparquet"),
        ("pandas.read_parquet('a')", "missing-module", "pyarrow"),
        (ROUTE.format("file: fastapi.UploadFile"), "missing-module", "multipart"),
        ("moviepy.VideoClip().resize(2)", "missing-name", "cv2"),
    ],
)
def test_a_call_fails_until_its_back_end_is_installed(env, judge, source, rule, cure):
    assert judge(source) == [rule]
    env.install(cure)
    assert judge(source) == []


@pytest.mark.parametrize(
    "source",
    [
        "pandas.DataFrame().to_excel('a.ods')",
        "pandas.read_excel('a.xlsx', engine='calamine')",
        "pandas.read_excel('a.xlsx', **eval('dict(engine=1)'))",
        "class Own(pandas.DataFrame):\n    def to_parquet(self): pass\nOwn().to_parquet()",
        "try:\n    pandas.read_parquet('a')\nexcept Exception:\n    pass",
        ROUTE.format(""),
        f"{LISTEN}([0.0])",
    ],
)
def test_a_call_that_its_row_does_not_cover(judge, source):
    assert judge(source) == []


def test_a_pipeline_needs_ffmpeg_for_a_file_of_sound(judge):
    assert judge(f"{LISTEN}('talk.mp3')") == ["missing-program"]


@pytest.mark.parametrize(("version", "source", "rules"), [("1.6.1", "", ["failing-call"]), ("1.5.2", "tags = 1", [])])
def test_a_row_for_some_versions(env, judge, version, source, rules):
    env.install("xgboost", "2.1.3", XGBOOST)
    env.install("scikit-learn", version, {"sklearn/__init__.py": source})
    assert judge("import xgboost\nxgboost.XGBClassifier().load_model('m')") == rules


def test_drawing_a_graph_needs_dot(env, judge):
    source = "class Render:\n    def render(self):\n        exec('import subprocess; subprocess.run(\"dot\")')"
    env.install("graphviz", files={"graphviz/__init__.py": "", "graphviz/rendering.py": source})
    assert judge("from graphviz.rendering import Render\nRender().render()") == ["missing-program"]


@pytest.mark.parametrize(("version", "rules"), [("0.11.1", []), ("0.11.2", ["failing-call"])])
def test_seaborn_sets_the_removed_option_from_a_patch_release_on(env, judge, version, rules):
    source = f"def histplot():\n    exec('assert {not rules}')"
    env.install("seaborn", version, {"seaborn/__init__.py": "", "seaborn/distributions.py": source})
    assert judge("from seaborn.distributions import histplot\nhistplot()") == rules


SETTINGS = {
    "sklearn/_config.py": """
        import threading
        _own = threading.local()
        def get_config():
            return {"skip_parameter_validation": False, **vars(_own)}
        def set_config(**settings):
            vars(_own).update(settings)
    """,
    "sklearn/__init__.py": """
        from sklearn._config import get_config, set_config
        def fit(loss):
            if not get_config()["skip_parameter_validation"] and loss != "hinge":
                raise ValueError(f"no such loss: {loss}")
        def search(loss):
            set_config(skip_parameter_validation=True)
            fit(loss)
    """,
}


@pytest.mark.parametrize(
    ("source", "rules"),
    [
        ("sklearn.fit(loss='log')", ["wrong-call"]),
        ("sklearn.search(loss='log')", []),
        ("sklearn.set_config(skip_parameter_validation=True)\nsklearn.fit(loss='log')", []),
    ],
)
def test_a_setting_has_its_default_until_code_names_it(env, judge, source, rules):
    env.install("scikit-learn", "1.6.1", SETTINGS)
    assert judge(f"import sklearn\n{source}") == rules
