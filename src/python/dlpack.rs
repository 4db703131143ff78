//! Reads the DLPack description of a bfloat16 tensor, which NumPy refuses to import.

use std::ffi::c_void;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;

super::exports! { bfloat16_layout }

/// `DLTensor` of `dlpack.h`, with its device and its data type written out. It is the first field of
/// the `DLManagedTensor` that a capsule named `dltensor` points to.
#[repr(C)]
struct Tensor {
    data: *const c_void,
    device_type: i32,
    device_id: i32,
    dimensions: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In entries. Null stands for row-major order.
    strides: *const i64,
    byte_offset: u64,
}

const BFLOAT: u8 = 4;
/// `kDLCPU` and `kDLCUDAHost`, whose memory this process can read.
const HOST_DEVICES: [i32; 2] = [1, 3];

/// The address of the first entry, the shape, and any strides in bytes.
type Layout = (usize, Vec<i64>, Option<Vec<i64>>);

/// The layout of a bfloat16 tensor in this process's memory, or `None` for any other tensor. The
/// capsule is not consumed, so the memory lives as long as the capsule does.
#[pyfunction]
fn bfloat16_layout(capsule: &Bound<PyCapsule>) -> PyResult<Option<Layout>> {
    let pointer = capsule.pointer_checked(Some(c"dltensor"))?;
    // SAFETY: by the DLPack protocol, a capsule of this name owns a live `DLManagedTensor`.
    let tensor = unsafe { pointer.cast::<Tensor>().as_ref() };
    let is_bfloat16 = (tensor.type_code, tensor.bits, tensor.lanes) == (BFLOAT, 16, 1);
    if !is_bfloat16 || !HOST_DEVICES.contains(&tensor.device_type) {
        return Ok(None);
    }
    let read = |values: *const i64, factor: i64| -> Vec<i64> {
        // SAFETY: the protocol gives `shape`, and `strides` unless it is null, a value per dimension.
        (0..tensor.dimensions as isize).map(|i| factor * unsafe { *values.offset(i) }).collect()
    };
    Ok(Some((
        tensor.data.expose_provenance() + tensor.byte_offset as usize,
        read(tensor.shape, 1),
        (!tensor.strides.is_null()).then(|| read(tensor.strides, 2)),
    )))
}
