"""An imitation GPU for a CPU build of torch: a second device, "sim", that computes real numbers.

It keeps CUDA's rules on mixing devices, and the parts of CUDA's autocast lists that rankwise uses.
It has no device generators, fp16 loss scaling, cuDNN, NCCL or CUDA graphs, and code under
`device.type == "cuda"` does not run on it.

Importing this registers the device for the rest of the process, through private parts of torch.
So only `pytest tests/devices --imitation-gpu` imports it.
"""

import sys

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.precision import MixedPrecision
from torch.utils import _pytree as pytree
from torch.utils import backend_registration

aten, Key = torch.ops.aten, torch._C.DispatchKey

INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
COPIES = ("copy_", "_copy_from")
FLOATS_ONLY = ("mm", "bmm", "addmm", "mv", "convolution")
"""CUDA has no integer version of these."""
NEEDED_BY_EVERY_BACKEND = ("convolution", "convolution_backward", "_copy_from")

HALVED = """conv1d conv2d conv_transpose2d.input convolution linear matmul mm bmm addmm baddbmm mv
    addmv einsum"""
WIDENED = """exp expm1 log log1p rsqrt reciprocal pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar
    softplus layer_norm group_norm nll_loss kl_div mse_loss logsumexp cdist softmax.int
    log_softmax.int sum sum.dim_IntList cumsum linalg_vector_norm"""


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def synchronize(self, *_):
        """Every operation has finished when it returns."""


backend_registration._setup_privateuseone_for_python_backend("sim", Backend())
DEVICE, CPU = torch.device("sim", 0), torch.device("cpu")


# A tensor on the device is a second view of a CPU tensor's memory.


def point_at(tensor, cpu_tensor):
    """Make the device's `tensor` a view of all that `cpu_tensor` holds."""
    memory = cpu_tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr(), DEVICE, memory.nbytes()
    )
    storage.cpu_memory = memory  # which keeps it alive
    layout = cpu_tensor.storage_offset(), cpu_tensor.shape, cpu_tensor.stride()
    return set_storage(tensor, storage, *layout)


def set_storage(tensor, storage, *layout):
    if not hasattr(storage, "cpu_memory"):
        raise RuntimeError("Attempted to set the storage of a tensor on another device")
    whole = 0, (storage.nbytes() // tensor.element_size(),), (1,)
    return aten.set_.source_Storage_storage_offset._op_dk(
        Key.CPU, tensor, storage, *(layout or whole)
    )


def on_device(cpu_tensor):
    return point_at(torch._C._acc.create_empty_tensor((0,), cpu_tensor.dtype), cpu_tensor)


def on_cpu(tensor):
    memory = getattr(tensor.untyped_storage(), "cpu_memory", None)
    if memory is None or tensor.numel() == 0:
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(memory, *layout)


# Each operation checks CUDA's rules, and then runs the CPU's kernel.


def check_cuda_rules(name, arguments, options):
    indices = arguments[1] if name in INDEXING else ()
    for value in pytree.tree_leaves((arguments, options)):
        if isinstance(value, torch.Generator):
            raise RuntimeError(f"Expected a generator of the device in {name}, but found the CPU's")
        is_cpu_array = isinstance(value, torch.Tensor) and value.is_cpu and value.ndim > 0
        if is_cpu_array and name not in COPIES and not any(value is each for each in indices):
            raise RuntimeError(f"Expected all tensors to be on the same device in {name}")
    if name in FLOATS_ONLY and not arguments[0].is_floating_point():
        raise RuntimeError(f"{name} is not implemented on CUDA for {arguments[0].dtype}")
    if name.startswith("_fused_adam"):
        for tensors in zip(*arguments[:4], strict=True):
            if len({long_strides(each) for each in tensors}) > 1:
                raise RuntimeError("Fused Adam needs weights, gradients and moments in one layout")


def long_strides(tensor):
    return tuple(step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1)


def kernel(operation):
    name = operation._schema.name.removeprefix("aten::")
    takes_numbers = torch._C._should_allow_numbers_as_tensors(name)
    wants_tensor = [str(formal.type) == "Tensor" for formal in operation._schema.arguments]

    def run(*arguments, **options):
        check_cuda_rules(name, arguments, options)
        views = {}  # by the CPU view's id: the device's tensor, that view, and where it lay

        def lowered(value):
            if isinstance(value, torch.Tensor) and not value.is_cpu:
                view = on_cpu(value)
                views[id(view)] = value, view, (view.shape, view.data_ptr())
                return view
            return CPU if isinstance(value, torch.device) else value

        def raised(output):
            return views[id(output)][0] if id(output) in views else on_device(output)

        given, keywords = pytree.tree_map(lowered, (arguments, options))
        if name == "_copy_from":
            given[1].copy_(given[0])
            return arguments[1]
        given = [
            torch.tensor(value)
            if wanted and not takes_numbers and isinstance(value, int | float)
            else value
            for value, wanted in zip(given, wants_tensor, strict=False)
        ]
        outputs = operation(*given, **keywords)
        for tensor, view, before in views.values():
            if (view.shape, view.data_ptr()) != before:  # it was resized
                point_at(tensor, view)
        return pytree.tree_map_only(torch.Tensor, raised, outputs)

    return run


def metadata_kernel(operation):
    """For an operation that touches no values, such as a view."""
    return lambda *arguments, **options: operation._op_dk(Key.CPU, *arguments, **options)


def autocast_kernel(operation, halves):
    def run(*arguments, **options):
        dtype = torch.get_autocast_dtype("sim") if halves else torch.float32

        def cast(tensor):
            eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
            return tensor.to(dtype) if eligible and not tensor.is_cpu else tensor

        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(Key.AutocastPrivateUse1)):
            return operation(*pytree.tree_map_only(torch.Tensor, cast, arguments), **options)

    return run


# Off the CPU, torch's recurrent layers call these fused cells. Autograd follows them as written.


def lstm_cell(from_input, from_hidden, cell, input_bias=0, hidden_bias=0):
    i, f, g, o = (from_input + input_bias + from_hidden + hidden_bias).chunk(4, 1)
    cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


def gru_cell(from_input, from_hidden, hidden, input_bias=0, hidden_bias=0):
    (r, z, n), (r_h, z_h, n_h) = (
        (from_input + input_bias).chunk(3, 1),
        (from_hidden + hidden_bias).chunk(3, 1),
    )
    new = (n + (r + r_h).sigmoid() * n_h).tanh()
    return new + (z + z_h).sigmoid() * (hidden - new), hidden.new_empty(0)


def operation_named(full_name):
    name, _, overload = full_name.partition(".")
    return getattr(getattr(aten, name), overload or "default")


def register_kernels(library):
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for qualified in torch._C._dispatch_get_all_op_names():
        space, _, full_name = qualified.partition("::")
        name = full_name.partition(".")[0]
        if space != "aten" or has_kernel(qualified, "CompositeImplicitAutograd"):
            continue
        if has_kernel(qualified, "CPU") or name in NEEDED_BY_EVERY_BACKEND:
            operation = operation_named(full_name)
            if full_name.startswith("set_.source_Storage"):
                function = set_storage
            elif operation.is_view or name in ("set_", "is_set_to"):
                function = metadata_kernel(operation)
            else:
                function = kernel(operation)
            library.impl(full_name, function, "PrivateUse1")
    library.impl("_thnn_fused_lstm_cell", lstm_cell, "AutogradPrivateUse1")
    library.impl("_thnn_fused_gru_cell", gru_cell, "AutogradPrivateUse1")
    for halves, names in ((True, HALVED), (False, WIDENED)):
        for name in names.split():
            function = autocast_kernel(operation_named(name), halves)
            library.impl(name, function, "AutocastPrivateUse1")


# A library's kernels last as long as it does.
KERNELS, FALLBACKS = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
register_kernels(KERNELS)
FALLBACKS.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")


def install(patch):
    """Through the `MonkeyPatch`, make the imitation what `trainer.accelerator=auto` finds."""
    import rankwise.runs.job
    import rankwise.training.loop  # noqa: F401

    def choose_device(trainer):
        return CPU if trainer.accelerator == "cpu" else DEVICE

    for name, module in list(sys.modules.items()):
        if name.startswith("rankwise") and hasattr(module, "choose_device"):
            patch.setattr(module, "choose_device", choose_device)
    _teach_lightning(patch)
    _teach_torch(patch)


def _teach_lightning(patch):
    start_trainer = pl.Trainer.__init__

    def on_imitation(trainer, *, accelerator, **arguments):
        if accelerator == DEVICE.type:
            arguments["strategy"] = pl.strategies.SingleDeviceStrategy(DEVICE)
        start_trainer(trainer, accelerator="cpu", **arguments)
        if isinstance(trainer.precision_plugin, MixedPrecision):
            trainer.precision_plugin.device = accelerator

    patch.setattr(pl.Trainer, "__init__", on_imitation)
    patch.setattr(pl.accelerators.CPUAccelerator, "setup_device", lambda *_: None)


def _teach_torch(patch):
    """Pinning, copying and saving, which a real backend has in C++."""
    deep_copy, save = torch.Tensor.__deepcopy__, torch.save

    def copied(tensor, memo):
        if tensor.device != DEVICE:
            return deep_copy(tensor, memo)
        copy = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        return memo.setdefault(id(tensor), copy)

    def saved_from_cpu(content, *arguments, **options):
        save(pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, content), *arguments, **options)

    torch.autograd.set_multithreading_enabled(False)
    patch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    patch.setattr(torch.Tensor, "__deepcopy__", copied)
    patch.setattr(torch, "save", saved_from_cpu)
