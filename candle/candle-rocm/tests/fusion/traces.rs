//! The `tracing` feature shows each launch, what was fused into it, and each compilation.

use candle_rocm::Tensor;
use redroc_tests::isolated;
use tracing_subscriber::filter::LevelFilter;

/// A subscriber is for the whole process, so this takes one of its own.
#[test]
fn a_trace_names_the_operations_of_each_launch() {
    isolated(&[], || {
        let log = tempfile::NamedTempFile::new().unwrap();
        tracing_subscriber::fmt().with_max_level(LevelFilter::DEBUG).with_writer(log.reopen().unwrap()).init();

        let device = candle_rocm::device(0).unwrap();
        let weights = Tensor::from_vec(vec![0.125f32; 64], (8, 8), &device).unwrap();
        let mut x = Tensor::from_vec(vec![1f32; 8], (1, 8), &device).unwrap();
        // So many layers keep the queue's own threads at work too.
        let layers = 100;
        for _ in 0..layers {
            x = x.matmul(&weights.t().unwrap()).unwrap().relu().unwrap();
        }
        assert_eq!(x.to_vec2::<f32>().unwrap(), [[1.0; 8]]);

        let text = std::fs::read_to_string(&log).unwrap();
        let count = |event: &str| {
            let is_fused = |line: &&str| line.contains(r#"fused{operations="product, elementwise"}"#);
            text.lines().filter(is_fused).filter(|line| line.contains(event)).count()
        };
        assert_eq!(count("launch kernel="), layers, "{text}");
        assert_eq!(count("compiled kernel="), 1, "{text}");
    });
}
