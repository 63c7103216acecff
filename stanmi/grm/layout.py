"""A model as stan/grm.stan takes it: index arrays, priors and the guide, and its draws on the way back."""

from functools import cached_property
from math import comb
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import block_diag, null_space

from stanmi.engine.chains import Hierarchical, basis
from stanmi.engine.stan import shards
from stanmi.grm.facets import Facet, combine
from stanmi.grm.guide import Guide
from stanmi.grm.priors import sd_arguments
from stanmi.grm.rows import nodes_for, quadrature

if TYPE_CHECKING:
    from stanmi.grm.model import GRM

# Shared parameters and the smallest facets get a dense metric, at a cost in the square of their number.
MOST_DENSE, MOST_DENSE_WITH_LEVELS = 400, 100
# A larger model cannot be bridge sampled, so its fit keeps effects but not their unconstrained values.
MOST_POINTS_KEPT = 4000


class Block:
    """A facet's item effects, with its levels grouped into buckets of like size.

    Stan holds level `order[k]` in place k, and level j in `place[j]`.
    """

    def __init__(
        self, facet: Facet, rows: np.ndarray, guide: Guide, scores: np.ndarray, variance: float
    ) -> None:
        self.facet, self.codes, n_items = facet, facet.codes[rows], len(guide.direction)
        self.first = 0 if "slope" in facet.term.item_effects else n_items
        self.size = n_items * len(facet.term.item_effects)
        counts = np.bincount(self.codes, minlength=len(facet))
        bucket = np.unique(np.round(1.5 * np.log2(counts + 0.25)), return_inverse=True)[1]
        self.order = np.argsort(bucket, kind="stable")
        self.place, self.bucket_sizes = np.argsort(self.order), np.bincount(bucket)
        typical = np.bincount(bucket, counts) / self.bucket_sizes

        shared_scores, scores = guide.shared_scores(scores), scores[:, self.first : self.first + self.size]
        products = scores.T @ scores
        self.mimic = np.linalg.solve(products + np.eye(self.size), scores.T @ shared_scores)
        per_row = products / max(1, len(scores))
        information = typical[:, None, None] * per_row
        # The level's overall effect can stand in for any shift of its thresholds along the loadings.
        along = np.append(np.zeros(n_items), guide.direction)[self.first : self.first + self.size]
        shared = information @ along
        absorbed = variance / (1 + variance * shared @ along)
        self.information = information - absorbed[:, None, None] * (shared[:, :, None] * shared[:, None, :])
        totals = np.array([np.bincount(self.codes, column, len(facet)) for column in scores.T])
        self.score = (totals * typical[bucket] / np.maximum(counts, 1))[:, self.order]

        each = np.diagonal(self.information, axis1=1, axis2=2)[bucket[self.order]].T
        squares = (each**2).sum(axis=1) + 1e-9
        self.sd = np.sqrt(np.maximum((self.score**2 - each).sum(axis=1) / squares, 0))
        self.least_visible_sd = (2 / squares) ** 0.25

    @property
    def characteristics(self) -> np.ndarray:
        """(predictors, places), standardised."""
        if (known := self.facet.characteristics) is None:
            return np.zeros((0, len(self.facet)))
        return (known.centred() / known.sd)[self.facet.first_rows[self.order]].T


class Layout:
    """Rows with no answers or no weight are left out. `facets` add to the trait, the smallest first."""

    def __init__(self, model: "GRM") -> None:
        self.model, observations = model, model.observations
        self.rows = rows = np.flatnonzero(observations.answered & (observations.weights > 0))
        self.answers, self.sizes = model.ratings.answers[rows], model.ordinal.sizes
        self.facets = sorted((facet for facet in model.facets if facet.term.intercept), key=len)
        self.x = model.ratings.x[rows] / (model.covariates.sd if model.covariates else 1)
        names = [facet.name for facet in self.facets]
        person = names.index(model.person.name) if model.person and model.person.name in names else None
        self.stand_in = None if model.row_trait else person
        self.separate = person if model.separate_loadings else None
        levels, n_levels = [facet.codes[rows] for facet in self.facets], list(map(len, self.facets))
        self.guide = guide = Guide(
            self.answers, self.sizes, model.key, self.x, levels, n_levels, self.stand_in
        )
        self.noise = [guide.level_noise(f) for f in range(len(names))]

        scores, n_items = guide.item_scores(), len(self.sizes)
        if self.stand_in is not None:
            person_trait = (guide.effects[self.stand_in] / guide.unit)[levels[self.stand_in]]
            scores[:, :n_items] = -person_trait[:, None] * scores[:, n_items:]
        variances = dict(zip(names, guide.variance[2:], strict=True))
        self.blocks = [
            Block(facet, rows, guide, scores, variances.get(facet.name, 0.0))
            for facet in model.facets
            if facet.term.item_effects
        ]
        self.across_key = null_space(model.key[None])
        self.facet_priors = sd_arguments(model.priors, [f"{name}_sd" for name in names])
        kinds = [kind for block in self.blocks for kind in block.facet.term.item_effects]
        self.item_priors = sd_arguments(model.priors, [f"{kind}_sd" for kind in kinds for _ in self.sizes])
        self.doubt = 3 / (len(rows) + 0.3)
        self.positive, self.softness = self._positive_parameters()
        self.others = self._other_parameters()

    def _positive_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """Guesses at the unit, SDs and gaps between thresholds, and the bend of the softplus behind each.

        A bend as wide as the guess acts like a logarithm, which suits a value that is clearly positive. One
        that may be zero does best with a bend about as wide as the least value that the data could reveal.
        """
        guide, values, widths = self.guide, [self.guide.unit], [max(self.guide.unit, 0.3)]

        def add_sd(guess: float, visible: float, shape: float, scale: float) -> None:
            values.append(max(guess, min(visible, 1) / 2))
            widths.append(10 * values[-1] if shape else min(max(guess, visible), scale))
            if not shape:
                values[-1] = min(values[-1], 2 * scale)

        for f, (shape, scale) in enumerate(zip(*self.facet_priors, strict=True)):
            visible = (2 / ((self.noise[f][2] @ guide.variance) ** -2.0).sum()) ** 0.25
            if f != self.stand_in:
                limit = self.model.priors["loading"]["sd"] if f == self.separate else scale * guide.unit
                add_sd(np.sqrt(guide.variance[2 + f]), visible, shape, limit)
        guesses = [
            pair for block in self.blocks for pair in zip(block.sd, block.least_visible_sd, strict=True)
        ]
        for (guess, visible), shape, scale in zip(guesses, *self.item_priors, strict=True):
            add_sd(min(guess, 1), visible, shape, scale)
        gaps = np.concatenate([np.diff(cut) for cut in guide.cuts])
        return np.append(values, gaps), np.append(widths, gaps + self.doubt / 2)

    def _other_parameters(self) -> np.ndarray:
        directions = np.tile(self.guide.direction @ self.across_key, 1 + (self.separate is not None))
        regressions = sum(block.size * len(block.characteristics) for block in self.blocks)
        correlations = self.model.correlated * sum(comb(block.size, 2) for block in self.blocks)
        rest = np.zeros(regressions + correlations)
        return np.concatenate([directions, np.zeros(len(self.sizes)), self.guide.coefficient, rest])

    def initial_point(self, rng: np.random.Generator) -> np.ndarray:
        width = 0.4 * min(1, np.sqrt(500 / max(1, len(self.rows))))
        ratio = self.positive * np.exp(width * rng.uniform(-1, 1, len(self.positive))) / self.softness
        others = self.others + width / 2 * rng.uniform(-1, 1, len(self.others))
        # Short numbers are quicker to hand to Stan, which happens dozens of times before the chains move.
        effects = rng.standard_normal(self.program.size - len(ratio) - len(others)).round(1)
        return np.concatenate([ratio + np.log(-np.expm1(-ratio)), others, effects])

    @cached_property
    def program(self) -> Hierarchical:
        # A weight is a power of the row's whole likelihood, so it needs the row trait integrated out.
        return self.built(integrated=self.model.observations.weighted)

    @property
    def n_nodes(self) -> int:
        """They are placed by the guide rather than at each row's mode, so it takes a few more."""
        guessed = nodes_for(self.guide.unit * self.guide.direction) + 4 if self.model.row_trait else 1
        return self.model.n_nodes or guessed

    def built(self, integrated: bool, n_nodes: int | None = None) -> Hierarchical:
        model, guide, n_shared = self.model, self.guide, len(self.positive) + len(self.others)
        with_levels = n_shared + np.cumsum([0, *guide.n_levels])
        n_dense = with_levels[with_levels <= MOST_DENSE_WITH_LEVELS].max(initial=min(n_shared, MOST_DENSE))
        node, log_weight = quadrature(n_nodes or self.n_nodes) if integrated else (np.zeros(0), np.zeros(0))
        sizes = {
            "raw_shared": n_shared,
            "raw_level": sum(guide.n_levels),
            "raw_item_effect": sum(block.size * len(block.facet) for block in self.blocks),
        }
        large = sum(sizes.values()) > MOST_POINTS_KEPT
        sizes["raw_row"] = len(self.rows) if model.row_trait and not integrated else 0
        cell = combine([block.codes for block in self.blocks], len(self.rows))
        data = {
            "n_items": len(self.sizes),
            "n_rows": len(self.rows),
            "key": model.key,
            "across_key": self.across_key,
            "n_predictors": self.x.shape[1],
            "x": self.x,
            "n_item_effects": sizes["raw_item_effect"],
            "n_nodes": len(node),
            "node": node,
            "log_node_weight": log_weight,
            "weight": model.observations.weights[self.rows] if integrated else [],
            **{
                f"{name}_prior": list(model.priors[name].arguments)
                for name in ("loading", "threshold", "coefficient", "item_coefficient")
            },
            "correlation_shape": model.priors["correlation_shape"]["value"],
            **dict(zip(["facet_shape", "facet_scale"], self.facet_priors, strict=True)),
            **dict(zip(["item_shape", "item_scale"], self.item_priors, strict=True)),
            "n_shared": n_shared,
            "n_positive": len(self.positive),
            "softness": self.softness,
            "doubt": self.doubt,
            "guide_unit": guide.unit,
            "guide_items": joined([guide.unit * guide.direction, guide.direction, *guide.cuts]),
            **basis(),
            **self._facets(),
            **self._blocks(cell),
            **self._responses(cell),
            **self._sites(cell),
        }
        dropped = ("raw_level", "raw_item_effect", "raw_row") if large else ("raw_row",)
        # A middle category takes two normal distribution functions. Only sampled row traits are sharded.
        costs = np.where(np.arange(data["n_responses"]) < data["n_middle"], 0.065, 0.04) * (not integrated)
        return Hierarchical("grm", data, sizes, [np.arange(n_dense)], dropped, large, costs=costs)

    def _facets(self) -> dict[str, Any]:
        guide, kinds, kind_noise, first_rows, orders = self.guide, [], [], [], []
        for own, n, (_, _, noise) in zip(guide.levels, guide.n_levels, self.noise, strict=True):
            kind = np.unique(np.round(10 * np.log(noise @ guide.variance)), return_inverse=True)[1]
            kinds.append(kind)
            kind_noise += list(
                np.array([np.bincount(kind, part) for part in noise.T]).T / np.bincount(kind)[:, None]
            )
            first_rows.append(starts(np.bincount(own, minlength=n)))
            orders.append(np.argsort(own, kind="stable"))
        # Without data the origin is as wide as the thresholds' prior, and the facets do not matter to it.
        location = np.array([1 / (guide.weight.sum() + 1e-6), 0, *(1 / np.array(guide.n_levels))])
        # A facet's SD follows the spread of its effects only if it has many well-measured levels.
        measured = np.array([1, 0, *(own @ own for own in guide.effects)]) / np.maximum(guide.variance, 1e-9)
        return {
            "facet_spread": measured / np.maximum(guide.variance, 1e-9) / measured.sum(),
            "n_facets": len(self.facets),
            "first_level": starts(guide.n_levels),
            "level": [own + 1 for own in guide.levels],
            "separate": 0 if self.separate is None else self.separate + 1,
            "stand_in": 0 if self.stand_in is None else self.stand_in + 1,
            "location_noise": location / (location @ guide.variance),
            "rows_by_level": [order + 1 for order in orders],
            "row_share": [share[order] for (share, _, _), order in zip(self.noise, orders, strict=True)],
            "first_row": joined(first_rows),
            "level_offset": joined([offset for _, offset, _ in self.noise]),
            "n_kinds": len(kind_noise),
            "first_kind": starts([kind.max() + 1 for kind in kinds]),
            "kind_noise": kind_noise,
            "kind_size": joined([np.bincount(kind) for kind in kinds]),
            "level_kind": joined(kinds) + 1,
        }

    def _blocks(self, cell: np.ndarray) -> dict[str, Any]:
        blocks, n_items = self.blocks, len(self.sizes)
        first_rows = np.unique(cell, return_index=True)[1]
        lookups: dict[str, list[np.ndarray]] = {"slope": [], "threshold": []}
        for block, first in zip(
            blocks, starts([each.size * len(each.facet) for each in blocks]), strict=False
        ):
            places = block.place[block.codes[first_rows]] if len(cell) else np.zeros(1, dtype=int)
            for k, kind in enumerate(block.facet.term.item_effects):
                lookups[kind].append(
                    (first + block.size * places[:, None] + k * n_items + np.arange(n_items)).ravel()
                )
        n_traits = [len(block.characteristics) for block in blocks]

        def side_by_side(parts: list[np.ndarray], height: int) -> np.ndarray:
            padded = [np.pad(part, [(0, height - len(part)), (0, 0)]) for part in parts]
            return np.hstack([np.zeros((height, 0)), *padded])

        return {
            "n_blocks": len(blocks),
            "n_effects": [block.size for block in blocks],
            "mimic": [np.pad(block.mimic, [(0, 2 * n_items - block.size), (0, 0)]) for block in blocks],
            "n_traits": n_traits,
            "n_block_levels": sum(len(block.facet) for block in blocks),
            "characteristic": side_by_side([block.characteristics for block in blocks], max([0, *n_traits])),
            "correlated": int(self.model.correlated),
            "n_cells": max(1, len(first_rows)),
            **{f"n_{kind}_facets": len(lookup) for kind, lookup in lookups.items()},
            **{f"{kind}_lookup": lookup for kind, lookup in lookups.items()},
            "n_buckets": sum(len(block.bucket_sizes) for block in blocks),
            "first_bucket": starts([len(block.bucket_sizes) for block in blocks]),
            "first_in_bucket": starts(joined([block.bucket_sizes for block in blocks])),
            "information": [
                np.pad((matrix + matrix.T) / 2, (0, 2 * n_items - block.size))
                for block in blocks
                for matrix in block.information
            ],
            "score": side_by_side([block.score for block in blocks], 2 * n_items),
        }

    def _responses(self, cell: np.ndarray) -> dict[str, Any]:
        sites, sizes, n_items = self.guide.sites, self.sizes, len(self.sizes)
        row, item = np.nonzero(self.answers >= 0)
        middle = (self.answers[row, item] > 0) & (self.answers[row, item] < sizes[item] - 1)
        order = np.argsort(~middle, kind="stable")
        row, item, middle = row[order], item[order], middle[order]
        answer, first_cut = self.answers[row, item].astype(int), starts(sizes - 1)
        n_cells, n_cuts = cell.max(initial=0) + 1, first_cut[-1] - 1
        # A response above what its row leads one to expect is measured from its lower threshold.
        expected = sites.expected[:, None] * self.guide.direction * np.sqrt(self.guide.variance[1:].sum())
        high = np.where(middle, (sites.target > expected)[sites.pattern[row], item], answer > 0)
        return {
            "n_cuts": n_cuts,
            "first_cut": first_cut,
            "cut_item": np.repeat(np.arange(n_items), sizes - 1) + 1,
            "n_responses": len(row),
            "n_middle": middle.sum(),
            "response_row": row + 1,
            "response_item": high * n_items + item + 1,
            "response_slope": (high * n_cells + cell[row]) * n_items + item + 1,
            "response_cut": (high * n_cells + cell[row]) * n_cuts + first_cut[item] + answer - high,
            "response_gap": (first_cut[item] - item + answer - 1)[middle],
            **shards(len(row)),
        }

    def _sites(self, cell: np.ndarray) -> dict[str, Any]:
        sites, offsets, on_cuts, shares, blurs = self.guide.sites, [], [], [], []
        counts = np.bincount(sites.pattern, minlength=len(sites.answers))
        for i, cut in enumerate(self.guide.cuts):
            on_cut = self.guide.beside(i) * sites.precision[:, [i]]
            # A score hides where in its category the latent response was: a uniform variance.
            used = np.bincount(sites.answers[:, i] + 1, counts * sites.precision[:, i], len(cut) + 2)
            blurs.append(used[2:-1] / (used.sum() + 1) / 12)
            offsets.append(sites.precision[:, i] * sites.target[:, i] - on_cut @ cut)
            on_cuts.append(on_cut)
            shares.append((counts @ on_cut + 1) / (counts @ on_cut + 1).sum())
        pair = combine([sites.pattern, cell], len(cell))
        first = np.unique(pair, return_index=True)[1]
        sloped = first if any(block.first == 0 for block in self.blocks) else first[:0]
        precision, n_items = sites.precision[sites.pattern[sloped]], len(self.sizes)
        residual = sites.target[sites.pattern[sloped]] - np.outer(
            self.guide.observed[sloped], self.guide.direction
        )
        return {
            "item_weight": counts @ sites.precision + 1,
            "gap_blur": block_diag(*(blur[None] for blur in blurs)),
            "guide_blur": [
                1 + blur @ np.diff(cut) ** 2 for blur, cut in zip(blurs, self.guide.cuts, strict=True)
            ],
            "n_pair_entries": precision.size,
            "pair_slope": (cell[sloped, None] * n_items + np.arange(n_items) + 1).ravel(),
            "pair_precision": precision.ravel(),
            "pair_contrast": (precision * residual).ravel(),
            "cut_share": joined(shares),
            "guide_location": [share @ cut for share, cut in zip(shares, self.guide.cuts, strict=True)],
            "n_patterns": len(sites.answers),
            "site_precision": sites.precision,
            "site_offset": np.column_stack(offsets),
            "site_cut": np.hstack(on_cuts),
            "n_pairs": len(first),
            "pair_pattern": sites.pattern[first] + 1,
            "pair_cell": cell[first] + 1,
            "row_pair": pair + 1,
        }


def starts(sizes: Any) -> np.ndarray:
    """Where each of consecutive runs begins, counting from 1, and where the next would."""
    return np.cumsum([1, *sizes], dtype=int)


def joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, dtype=int), *parts])
