"""The model of `preset = "paper"`, to be read beside its paper.

Tavakol, Joppen, Brefeld and Fürnkranz, "Personalized Transaction Kernels for Recommendation using MCTS",
section 3.2. A transaction x is a user, a context and an item, and its score is θ·ψ(x).

    recipe      what of the default ranker is switched off
    contexts    ψ: the tensor product of the sources (eq. 1), for everyone and for the user (eq. 6)
    sampler     the pairs x ≻ x' that a basket gives
    learner     θ: a linear ranking SVM on ψ(x) - ψ(x') (eq. 8)

The hashing of ψ into signed slots (eq. 3) is that of the default ranker, in `streamrec.ranking.tokens`.
The paper's search is in `streamrec.search`.
"""
