//! A made-up `/sys`, laid out as the amdgpu driver lays it out, for AMD's system management (SMI) libraries to read.
//!
//! A test builds a [`Sysfs`] in a temporary folder, adds the driver and some [`Card`]s, and starts a child through
//! [`Sysfs::launcher`], which mounts the tree over `/sys`. Each card appears in three places, as a real one does: as a
//! PCI device, as devices of DRM (Linux's graphics subsystem), and as a *node* in the topology of KFD, the compute
//! driver. Node 0 is the CPU.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

/// The compute driver's folder.
const KFD: &str = "devices/virtual/kfd/kfd";
/// The minor number of the first DRM render device, `renderD128`.
const FIRST_RENDER_MINOR: u32 = 128;

/// A shell script that mounts the tree `$0` and then runs its other arguments. It also hides the machine's own GPUs,
/// and the locks that ROCm SMI shares between processes.
const MOUNT: &str = r#"
    mount --bind "$0" /sys && mount -t tmpfs none /dev/shm &&
    { [ ! -e /dev/kfd ] || mount --bind /dev/null /dev/kfd; } &&
    { [ ! -e /dev/dri ] || mount -t tmpfs none /dev/dri; } &&
    exec "$@""#;

/// A tree in a temporary folder. It starts empty, as on a machine without the driver.
pub struct Sysfs {
    root: tempfile::TempDir,
}

/// A card in a [`Sysfs`].
pub struct Card<'a> {
    tree: &'a Sysfs,
    /// The folder of its PCI device, within the tree.
    folder: String,
    /// The number by which the compute driver knows it.
    id: u32,
}

impl Default for Sysfs {
    fn default() -> Self {
        Self { root: tempfile::tempdir().unwrap() }
    }
}

impl Sysfs {
    /// Above every real process id (Linux allows 4,194,304 at most), so that the libraries look into no real process.
    pub const FIRST_PID: u32 = 5_000_000;

    /// Adds the driver, with no GPU yet.
    pub fn driver(&self) -> &Self {
        self.write("module/amdgpu/initstate", "live");
        for folder in ["class/drm", "class/net", "class/scsi_host", &format!("{KFD}/proc")] {
            fs::create_dir_all(self.path(folder)).unwrap();
        }
        self.link("class/kfd/kfd", &format!("../../{KFD}"));
        // The CPU, whose node number and id are both 0.
        self.add_node(
            0,
            0,
            "cpu_cores_count 2\nsimd_count 0\nlocation_id 0\ndomain 0\nvendor_id 0\ndrm_render_minor 0",
        );
        self
    }

    /// Adds a card without any metric, at an address such as `0000:03:00.0`.
    pub fn card(&self, address: &str) -> Card<'_> {
        let parts: Vec<u32> = address.split([':', '.']).map(|part| u32::from_str_radix(part, 16).unwrap()).collect();
        let [domain, bus, device, function] = parts[..] else { panic!("`{address}` is no PCI address") };
        // The compute driver packs an address as PCI does: 8 bits of bus, 5 of device and 3 of function.
        let location = (bus << 8) | (device << 3) | function;
        // The next free node. The card's id is arbitrary, but for 0, which means a CPU.
        let node = fs::read_dir(self.path(&format!("{KFD}/topology/nodes"))).unwrap().count() as u32;
        let card = Card { tree: self, folder: format!("devices/pci{domain:04x}:00/{address}"), id: 1000 + node };

        let folder = &card.folder;
        let card_index = node - 1;
        let minor = FIRST_RENDER_MINOR + card_index;
        for name in [format!("card{card_index}"), format!("renderD{minor}")] {
            self.link(&format!("{folder}/drm/{name}/device"), &format!("../../../{address}"));
            self.link(&format!("class/drm/{name}"), &format!("../../{folder}/drm/{name}"));
        }
        self.link(&format!("bus/pci/devices/{address}"), &format!("../../../{folder}"));

        // A gfx1100, with the vendor and device ids below in decimal.
        let properties = format!(
            "cpu_cores_count 0\nsimd_count 192\nsimd_per_cu 2\narray_count 12\nsimd_arrays_per_engine 2\n\
             cu_per_simd_array 8\ngfx_target_version 110000\nvendor_id 4098\ndevice_id 65534\nhive_id 0\n\
             location_id {location}\ndomain {domain}\ndrm_render_minor {minor}\nunique_id {node}"
        );
        self.add_node(node, card.id, &properties);

        // The vendor is AMD. No list of PCI ids has a name for this device.
        card.set("vendor", "0x1002").set("device", "0xfffe").set("unique_id", &format!("{node:x}"));
        card.set("hwmon/hwmon0/name", "amdgpu");
        card
    }

    /// Writes a line of text to a file of the tree.
    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.path_with_parents(file), format!("{text}\n")).unwrap();
    }

    /// Where a file of the tree is, for a process that does not have it mounted.
    pub fn path(&self, file: &str) -> PathBuf {
        self.root.path().join(file)
    }

    /// A command that runs its further arguments as a program, with this tree as `/sys`, in a user
    /// and a mount namespace of their own.
    pub fn launcher(&self) -> Command {
        let launcher = || {
            let mut command = Command::new("unshare");
            // A new user namespace in which we are root, and a new mount namespace.
            command.args(["-Urm", "sh", "-c", MOUNT]).arg(self.root.path());
            command
        };
        // A trial run, so that a machine that forbids namespaces gets a clear message.
        let tried = launcher().arg("true").output();
        assert!(
            tried.as_ref().is_ok_and(|output| output.status.success()),
            "this test mounts a made-up /sys with `unshare -Urm`, so it needs util-linux and the right to make \
             user and mount namespaces, which this machine refuses: {tried:?}"
        );
        launcher()
    }

    /// Adds a node to KFD's topology. `id` is 0 for a CPU.
    fn add_node(&self, number: u32, id: u32, properties: &str) {
        let node = format!("{KFD}/topology/nodes/{number}");
        self.write(&format!("{node}/gpu_id"), &id.to_string());
        self.write(&format!("{node}/name"), "");
        self.write(&format!("{node}/properties"), properties);
        fs::create_dir(self.path(&format!("{node}/io_links"))).unwrap();
    }

    /// Makes `file` a symbolic link to `target`.
    fn link(&self, file: &str, target: &str) {
        symlink(target, self.path_with_parents(file)).unwrap();
    }

    /// Like [`path`](Self::path), and creates the folders that lead to the file.
    fn path_with_parents(&self, file: &str) -> PathBuf {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

impl Card<'_> {
    /// Writes one of the card's files.
    pub fn set(&self, file: &str, text: &str) -> &Self {
        self.tree.write(&format!("{}/{file}", self.folder), text);
        self
    }

    /// Writes one of the files of the card's sensors.
    pub fn sensor(&self, file: &str, text: &str) -> &Self {
        self.set(&format!("hwmon/hwmon0/{file}"), text)
    }

    /// Writes the firmware's table, in its format 1.3, with only these two figures measured.
    pub fn firmware_table(&self, memory_load: u16, watts: u16) -> &Self {
        const SIZE: u8 = 120;
        const MEMORY_LOAD_OFFSET: usize = 18;
        const POWER_OFFSET: usize = 22;

        // A figure with all bits set was not measured. The header has the size in 16 bits, and then the format.
        let mut table = [0xff; SIZE as usize];
        table[..4].copy_from_slice(&[SIZE, 0, 1, 3]);
        table[MEMORY_LOAD_OFFSET..][..2].copy_from_slice(&memory_load.to_le_bytes());
        table[POWER_OFFSET..][..2].copy_from_slice(&watts.to_le_bytes());
        fs::write(self.tree.path_with_parents(&format!("{}/gpu_metrics", self.folder)), table).unwrap();
        self
    }

    /// Gives the card every metric, each with a value of its own.
    pub fn with_every_metric(&self) -> &Self {
        self.set("product_name", "Made-up Radeon");
        // 16 GiB and 5 GiB.
        self.set("mem_info_vram_total", "17179869184").set("mem_info_vram_used", "5368709120");
        self.set("gpu_busy_percent", "37").set("mem_busy_percent", "11").firmware_table(11, 123);
        // The levels of the shader and memory clocks. A star marks the current one.
        self.set("pp_dpm_sclk", "0: 500Mhz \n1: 1850Mhz *\n2: 2400Mhz ");
        self.set("pp_dpm_mclk", "0: 96Mhz \n1: 456Mhz \n2: 1249Mhz *");

        // Temperatures are in thousandths of a degree, and powers in microwatts.
        self.sensor("temp1_label", "edge").sensor("temp1_input", "45000");
        self.sensor("temp2_label", "junction").sensor("temp2_input", "61000");
        self.sensor("temp3_label", "mem").sensor("temp3_input", "52000");
        self.sensor("power1_label", "PPT").sensor("power1_average", "123000000");
        self.sensor("power1_cap", "300000000").sensor("power1_cap_default", "290000000");
        self.sensor("power1_cap_min", "0").sensor("power1_cap_max", "350000000");
        // The fan's speed in rpm, and its duty cycle, which is 40%.
        self.sensor("fan1_input", "1400").sensor("pwm1", "102").sensor("pwm1_max", "255")
    }

    /// Gives a process some of the card's memory, and perhaps a queue on it.
    pub fn process(&self, pid: u32, bytes: u64, has_queue: bool) -> &Self {
        let write = |file: &str, text: &str| self.tree.write(&format!("{KFD}/proc/{pid}/{file}"), text);
        let id = self.id;
        write("pasid", "0");
        write(&format!("vram_{id}"), &bytes.to_string());
        for counter in [format!("sdma_{id}"), format!("stats_{id}/cu_occupancy"), format!("stats_{id}/evicted_ms")] {
            write(&counter, "0");
        }
        fs::create_dir_all(self.tree.path(&format!("{KFD}/proc/{pid}/queues"))).unwrap();
        if has_queue {
            write(&format!("queues/{id}/gpuid"), &id.to_string());
        }
        self
    }
}
