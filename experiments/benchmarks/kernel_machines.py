"""Kernel machines beside scikit-learn (LIBSVM), scikit-learn-intelex (oneDAL) and KeOps."""

from pathlib import Path

from experiments.benchmarks import kernel_contenders as contenders
from experiments.benchmarks.harness import CONFIG, heading, measure, report, summarise
from experiments.benchmarks.kernel_contenders import Case, kernax_fit, peer_fit

PRECISIONS = ("float32", "float64")


def _tables(job: str, folder: Path | None) -> list[str]:
    return CONFIG[job]["without_folder" if folder is None else "tables"]


def _support_vectors(job: str, loss: str, folder: Path | None, targets: tuple[str, str]) -> None:
    ratios, first_calls = [], []
    for table in _tables(job, folder):
        for C in CONFIG[job]["C"]:
            case = Case(folder, table, loss, 1 / C, CONFIG[job]["tol"])
            ours, libsvm = measure(kernax_fit, case), measure(peer_fit, case, "sklearn")
            intelex = {f"intelex, {p}": measure(peer_fit, case, "sklearnex", p) for p in PRECISIONS}
            ratios.append(
                report(f"{table}, C = {C:g}", {"kernax": ours, "scikit-learn": libsvm, **intelex})
            )
            assert ours and libsvm
            first_calls.append(libsvm.first / ours.first)
    fastest = [min((r[name] for name in r if "intelex" in name), default=None) for r in ratios]
    summarise("scikit-learn", (r["scikit-learn"] for r in ratios), targets[0])
    summarise("scikit-learn-intelex, in its faster precision", fastest, targets[1])
    if job == "svm":
        summarise("First call, against scikit-learn", first_calls, "over 1× in every case")


def svm(folder: Path | None) -> None:
    heading("RBF SVM")
    _support_vectors("svm", "hinge", folder, ("20×", "3×, and no case under 1.5×"))


def svr(folder: Path | None) -> None:
    heading("Support vector regression")
    _support_vectors("svr", "epsilon_insensitive", folder, ("10×", "2×"))


def ridge(folder: Path | None) -> None:
    heading("Kernel ridge")
    ratios, settings = [], CONFIG["ridge"]
    for table in _tables("ridge", folder):
        for lam in settings["lam"]:
            case = Case(folder, table, "squared", lam, settings["tol"], settings["rows"])
            ours, theirs = measure(kernax_fit, case), measure(peer_fit, case, "sklearn")
            ratios.append(report(f"{table}, λ = {lam:g}", {"kernax": ours, "scikit-learn": theirs}))
    summarise("scikit-learn", (r["scikit-learn"] for r in ratios), "10×, and no case under 3×")


def matvec(folder: Path | None) -> None:
    heading("Kernel matrix times vector, float32", error="relative error")
    ratios, n = [], CONFIG["matvec"]["rows"]
    for d in CONFIG["matvec"]["features"]:
        ours, keops = (
            measure(contenders.kernax_matvec, n, d),
            measure(contenders.keops_matvec, n, d),
        )
        ratios.append(report(f"{n} × {d}", {"kernax": ours, "KeOps": keops}))
    summarise("KeOps", (r.get("KeOps") for r in ratios), "4×")


def radial(folder: Path | None) -> None:
    heading("A user's radial kernel in an SVM")
    ratios = []
    for table in _tables("radial", folder):
        case = Case(folder, table, "hinge")
        timings = {"rbf": measure(kernax_fit, case), "radial": measure(kernax_fit, case, True)}
        ratios.append(report(table, timings)["radial"])
    summarise("Its time over the built-in's", ratios, "at most 1.2×")


def predict(folder: Path | None) -> None:
    heading("SVM prediction", error="largest error")
    ratios = {precision: [] for precision in PRECISIONS}
    for table in _tables("predict", folder):
        case = Case(folder, table, "hinge", rows=CONFIG["predict"]["rows"])
        libsvm = measure(contenders.peer_predict, case, "sklearn")  # it has one precision
        for precision in PRECISIONS:
            timings = {
                "kernax": measure(contenders.kernax_predict, case, precision),
                "scikit-learn": libsvm,
                "intelex": measure(contenders.peer_predict, case, "sklearnex", precision),
            }
            ratios[precision].append(report(f"{table}, {precision}", timings))
    for precision, found in ratios.items():
        summarise(f"scikit-learn, {precision}", (r["scikit-learn"] for r in found), "20×")
        summarise(f"scikit-learn-intelex, {precision}", (r.get("intelex") for r in found), "2×")


def small(folder: Path | None) -> None:
    heading("Small problems, called eagerly")
    ratios = []
    for table in _tables("small", folder):
        for loss, tol in ("hinge", 1e-5), ("squared", 1e-6):
            case = Case(folder, table, loss, tol=tol, rows=CONFIG["small"]["rows"])
            # At this size scikit-learn is fastest on one thread.
            ours, theirs = (
                measure(kernax_fit, case),
                measure(peer_fit, case, "sklearn", "float64", 1),
            )
            ratios.append(report(f"{table}, {loss}", {"kernax": ours, "scikit-learn": theirs}))
    summarise("scikit-learn", (r["scikit-learn"] for r in ratios), "1×")


def memory(folder: Path | None) -> None:
    heading("Exact kernel ridge on a whole table; the target is under 2 GB")
    for table in _tables("memory", folder):
        report(table, {"kernax": measure(kernax_fit, Case(folder, table, "squared", tol=1e-6))})


JOBS = [svm, svr, ridge, matvec, radial, predict, small, memory]
