"""Features by scikit-learn and by PyTorch. Each takes training vectors, their labels and test vectors."""

from collections.abc import Callable
from typing import Any

from sklearn.decomposition import NMF, PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

Features = Callable[[Any, Any, Any], tuple[Any, Any]]
COMPONENTS = 80


def sklearn_pca(training: Any, _: Any, test: Any) -> tuple[Any, Any]:
    pca = PCA(COMPONENTS, svd_solver="randomized", random_state=0)
    return pca.fit_transform(training), pca.transform(test)


def sklearn_nmf(training: Any, _: Any, test: Any) -> tuple[Any, Any]:
    nmf = NMF(COMPONENTS, init="nndsvda", max_iter=200, random_state=0)
    scores = nmf.fit_transform(training)
    lengths = (nmf.components_**2).sum(1) ** 0.5
    return scores * lengths, nmf.transform(test) * lengths


def with_lda(scores: Features) -> Features:
    def features(training: Any, labels: Any, test: Any) -> tuple[Any, Any]:
        training, test = scores(training, labels, test)
        lda = LinearDiscriminantAnalysis().fit(training, labels)
        return lda.transform(training), lda.transform(test)

    return features


def torch_basis(torch: Any, vectors: Any, count: int) -> tuple[Any, Any]:
    """The mean and the principal axes."""
    return vectors.mean(0), torch.pca_lowrank(vectors, min(count + 16, len(vectors)), niter=4)[2][:, :count]


def torch_features(torch: Any, device: str) -> dict[str, Features]:
    """They take tensors, which should be pinned."""
    torch.backends.cuda.matmul.allow_tf32 = True

    def pca(training: Any, _: Any, test: Any) -> tuple[Any, Any]:
        x, t = training.to(device), test.to(device)
        mean, basis = torch_basis(torch, x, COMPONENTS)
        return ((x - mean) @ basis).cpu().numpy(), ((t - mean) @ basis).cpu().numpy()

    def nmf(training: Any, _: Any, test: Any) -> tuple[Any, Any]:
        x, t = training.to(device), test.to(device)
        shapes = ((len(x), COMPONENTS), (COMPONENTS, x.shape[1]), (len(t), COMPONENTS))
        w, h, u = (0.02 * torch.rand(shape, device=device) for shape in shapes)
        for _ in range(500):
            h *= w.T @ x / (w.T @ w @ h + 1e-12)
            w *= x @ h.T / (w @ (h @ h.T) + 1e-12)
        products, gram = t @ h.T, h @ h.T
        for _ in range(500):
            u *= products / (u @ gram + 1e-12)
        return (w * h.norm(dim=1)).cpu().numpy(), (u * h.norm(dim=1)).cpu().numpy()

    return {"pca": pca, "lda": with_lda(pca), "nmf": nmf}


SKLEARN: dict[str, Features] = {"pca": sklearn_pca, "lda": with_lda(sklearn_pca), "nmf": sklearn_nmf}
