//! Stubs for the functions that HIP imports from its runtime library, HSA, and that the emulator lacks: texture images,
//! sharing between processes or with graphics, storage access, and paged virtual memory.
//!
//! HIP would not load without their symbols, so each exists and returns "not supported".

/// Exports a C function of each name, through `status_functions!`, which turns its `Err` into an HSA status.
macro_rules! unsupported {
    ($($name:ident)*) => {
        // The C calling convention lets a function ignore its arguments.
        status_functions! { $(fn $name() { Err(crate::ffi::Status::NOT_SUPPORTED) })* }
    };
}

unsupported! {
    hsa_amd_image_create hsa_ext_image_create hsa_ext_image_create_with_layout hsa_ext_image_data_get_info
    hsa_ext_image_destroy hsa_ext_image_export hsa_ext_image_import
    hsa_ext_sampler_create hsa_ext_sampler_create_v2 hsa_ext_sampler_destroy

    hsa_amd_interop_map_buffer hsa_amd_interop_unmap_buffer hsa_amd_portable_export_dmabuf
    hsa_amd_ipc_memory_attach hsa_amd_ipc_memory_create hsa_amd_ipc_memory_detach
    hsa_amd_vmem_export_shareable_handle hsa_amd_vmem_import_shareable_handle

    hsa_amd_ais_file_read hsa_amd_ais_file_write

    hsa_amd_svm_attributes_get hsa_amd_svm_attributes_set hsa_amd_svm_prefetch_async
}
