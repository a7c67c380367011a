"""Sibling layers that engines concatenate into one matrix, which has one tensor scale."""

from collections import defaultdict
from collections.abc import Mapping

# The layers before "|" are fused in every model that has them, and those after it in some.
_GROUPS = (
    "q_proj k_proj v_proj | b_proj f_a_proj g_proj g_a_proj o_gate_proj output_gate_proj"
    " index_q_proj index_k_proj",
    "gate_proj up_proj | dense_h_to_4h",
    "q_a_proj kv_a_proj_with_mqa kv_a_proj",
    "w1 w3 | v1",
    "query key value",
    "q k v",
    "wq wk wv | weights_proj",
    "wq_a wkv_a wkv wkv_a_with_mqa | wgate",
    "in_proj_qkv in_proj_z",
    "in_proj_b in_proj_a",
    "c_fc_0 c_fc_1",
    "| fc1 fc3",
    "| wi_0 wi_1",
    "| key_proj value_proj query_proj",
    "| query_net key_net value_net",
    "| wq_du wk_dv wv_dv wr_du",
    "| to_q to_k to_v",
    "| add_q_proj add_k_proj add_v_proj",
    "| input_mix_weight_down block_inject_weight",
    "| attn_q attn_k attn_v",
    "| attn_q_a attn_kv_a_mqa",
    *(f"| ffn_gate{suffix} ffn_up{suffix}" for suffix in ("", "_exps", "_shexp")),
)


def _index_groups(is_strict: bool) -> dict[str, int]:
    return {
        layer: index
        for index, group in enumerate(_GROUPS)
        for layer in (group.partition("|")[0] if is_strict else group.replace("|", "")).split()
    }


def find_fused_groups(
    shapes: Mapping[str, tuple[int, ...]], *, is_strict: bool = False
) -> list[list[str]]:
    """Groups the names of weights, whose `shapes` are [..., outputs, inputs].

    With `is_strict`, leaves out the layers that are fused only in some models.
    """
    group_indices = _index_groups(is_strict)
    groups = defaultdict(list)
    for name, shape in shapes.items():
        parent, _, layer = name.removesuffix(".weight").rpartition(".")
        if layer in group_indices and len(shape) > 1:
            groups[parent, group_indices[layer], shape[:-2], shape[-1]].append(name)
    return [names for names in groups.values() if len(names) > 1]
