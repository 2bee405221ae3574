//! Compares every public function with attention on the host, and gives each bad input.

mod reference;

use candle_core::{DType, Device, IndexOp, Result, Tensor};
use candle_flash_attn::*;
use redroc_tests::Child;
use reference::{Reference, SCALE, gpu, random};

const SLOPES: [f32; 4] = [0.5, 0.0, 0.03, -0.02];

fn slopes() -> Tensor {
    // Not contiguous, and not at the start of its buffer.
    let beside_others = SLOPES.map(|slope| [f32::NAN, slope]);
    Tensor::new(&beside_others, &gpu()).unwrap().i((.., 1)).unwrap()
}

/// Four heads of queries on two of keys. They are views of tensors that have the heads first, as in a Llama.
fn batch(queries: usize, keys: usize, width: usize, dtype: DType) -> [Tensor; 3] {
    [(1, 4, queries), (2, 2, keys), (3, 2, keys)]
        .map(|(seed, heads, len)| random(seed, &[2, heads, len, width], dtype).transpose(1, 2).unwrap())
}

#[track_caller]
fn check_batch(reference: &Reference, qkv: &[Tensor; 3], found: Result<Tensor>) {
    let found = found.unwrap();
    for sequence in 0..qkv[0].dims()[0] {
        reference.check(qkv.each_ref().map(|x| x.i(sequence).unwrap()), &found.i(sequence).unwrap());
    }
}

#[track_caller]
fn fails_with<T>(result: Result<T>, part: &str) {
    let error = result.err().expect("it must fail").to_string();
    assert!(error.contains(part), "{error:?} does not have {part:?}");
}

#[test]
fn batches_match_the_host() {
    // With more queries than keys, the first causal queries see none.
    for (queries, keys) in [(70, 70), (5, 83), (20, 7), (1, 40)] {
        let qkv @ [q, k, v] = &batch(queries, keys, 16, DType::F16);
        check_batch(&Reference::default(), qkv, flash_attn(q, k, v, SCALE, false));
        check_batch(&Reference::causal(), qkv, flash_attn(q, k, v, SCALE, true));
        for (before, after) in [(Some(9), Some(2)), (Some(0), None), (Some(usize::MAX), Some(usize::MAX))] {
            let window = Reference { before, after, ..Reference::default() };
            check_batch(&window, qkv, flash_attn_windowed(q, k, v, SCALE, before, after));
        }
    }
}

#[test]
fn slopes_and_caps_match_the_host() {
    for (queries, keys) in [(35, 90), (1, 40)] {
        let qkv @ [q, k, v] = &batch(queries, keys, 16, DType::BF16);
        let sloped = Reference { slopes: SLOPES.into(), ..Reference::causal() };
        check_batch(&sloped, qkv, flash_attn_alibi(q, k, v, &slopes(), SCALE, true));
        let window = Reference { before: Some(30), after: Some(11), ..sloped };
        check_batch(&window, qkv, flash_attn_alibi_windowed(q, k, v, &slopes(), SCALE, Some(30), Some(11)));

        let with_cap = |slopes, cap| flash_attn_alibi_windowed_softcap(q, k, v, slopes, SCALE, Some(30), Some(11), cap);
        let slopes = slopes();
        check_batch(&window, qkv, with_cap(Some(&slopes), 0.0));
        let capped = Reference { cap: Some(1.5), ..window };
        check_batch(&capped, qkv, with_cap(Some(&slopes), 1.5));
        check_batch(&Reference { slopes: Vec::new(), ..capped }, qkv, with_cap(None, 1.5));
    }
}

#[test]
fn the_operation_can_be_applied_directly() {
    let qkv @ [q, k, v] = &batch(1, 9, 16, DType::F16);
    let operation = FlashAttn {
        softmax_scale: SCALE,
        alibi_slopes: None,
        window_size_left: Some(3),
        window_size_right: None,
        softcap: None,
    };
    check_batch(&Reference { before: Some(3), ..Reference::default() }, qkv, q.apply_op3(k, v, operation));
}

#[test]
fn no_keys_give_zeros_and_no_queries_give_nothing() {
    for (queries, keys) in [(1, 0), (0, 3)] {
        let qkv @ [q, k, v] =
            &[(4, queries), (2, keys), (2, keys)].map(|(heads, len)| random(1, &[1, len, heads, 16], DType::F16));
        check_batch(&Reference::causal(), qkv, flash_attn(q, k, v, SCALE, true));
    }
}

#[test]
#[ignore = "each width compiles its own kernels"]
fn whole_sweep_of_widths() {
    for width in [5, 40, 128, 256, 512] {
        for (queries, dtype) in [(1, DType::F16), (33, DType::F16), (1, DType::BF16), (33, DType::BF16)] {
            let qkv @ [q, k, v] = &batch(queries, 50, width, dtype);
            check_batch(&Reference::causal(), qkv, flash_attn(q, k, v, SCALE, true));
        }
    }
}

/// Among the sequences are one with no queries and one with no keys.
const QUERY_STARTS: [u32; 5] = [0, 3, 3, 73, 75];
const KEY_STARTS: [u32; 5] = [0, 40, 45, 140, 140];

fn starts() -> [Tensor; 2] {
    [QUERY_STARTS, KEY_STARTS].map(|list| Tensor::new(&list, &gpu()).unwrap())
}

fn sequences() -> [Tensor; 3] {
    [(1, 4, 75), (2, 2, 140), (3, 2, 140)].map(|(seed, heads, len)| random(seed, &[len, heads, 16], DType::F16))
}

#[track_caller]
fn check_sequences(reference: impl Fn(usize) -> Reference, [q, k, v]: &[Tensor; 3], found: Result<Tensor>) {
    let found = found.unwrap();
    for number in 0..QUERY_STARTS.len() - 1 {
        let part = |x: &Tensor, starts: [u32; 5]| x.i(starts[number] as usize..starts[number + 1] as usize).unwrap();
        let qkv = [part(q, QUERY_STARTS), part(k, KEY_STARTS), part(v, KEY_STARTS)];
        reference(number).check(qkv, &part(&found, QUERY_STARTS));
    }
}

#[test]
fn sequences_match_the_host() {
    let qkv @ [q, k, v] = &sequences();
    let [queries, keys] = &starts();
    let check = |reference: &Reference, found| check_sequences(|_| reference.clone(), qkv, found);
    let before = Some(20);
    let after = Some(4);
    check(&Reference::causal(), flash_attn_varlen(q, k, v, queries, keys, 70, 95, SCALE, true));
    let window = Reference { before, after, ..Reference::default() };
    check(&window, flash_attn_varlen_windowed(q, k, v, queries, keys, 70, 95, SCALE, before, after));

    let slopes = &slopes();
    let sloped = Reference { slopes: SLOPES.into(), ..Reference::default() };
    check(&sloped, flash_attn_varlen_alibi(q, k, v, slopes, queries, keys, 70, 95, SCALE, false));
    let sloped = Reference { before, after, ..sloped };
    check(&sloped, flash_attn_varlen_alibi_windowed(q, k, v, slopes, queries, keys, 70, 95, SCALE, before, after));
    let capped = flash_attn_varlen_alibi_windowed_softcap(
        q,
        k,
        v,
        Some(slopes),
        queries,
        keys,
        70,
        95,
        SCALE,
        before,
        after,
        2.0,
    );
    check(&Reference { cap: Some(2.0), ..sloped }, capped);
}

const PAGE_LEN: usize = 32;
/// The pages of each of [`sequences`]. −1 stands where a sequence has ended.
const PAGES: [[i32; 3]; 4] = [[5, 2, -1], [0, -1, -1], [3, 6, 1], [-1, -1, -1]];

/// Spreads keys or values over [`PAGES`]. Every other row of the cache is NaN.
fn paged(x: &Tensor) -> Tensor {
    let x = x.to_device(&Device::Cpu).unwrap();
    let mut rows = vec![(x.i(0).unwrap() * f64::NAN).unwrap(); 7 * PAGE_LEN];
    for (pages, ends) in PAGES.iter().zip(KEY_STARTS.windows(2)) {
        for (key, row) in (ends[0]..ends[1]).enumerate() {
            rows[pages[key / PAGE_LEN] as usize * PAGE_LEN + key % PAGE_LEN] = x.i(row as usize).unwrap();
        }
    }
    Tensor::stack(&rows, 0).unwrap().reshape((7, PAGE_LEN, 2, 16)).unwrap().to_device(&gpu()).unwrap()
}

fn attend_to_pages(qkv: &[Tensor; 3], pages: &Tensor, spans: Option<&Tensor>, before: Option<usize>) -> Result<Tensor> {
    let [q, k, v] = qkv;
    let [queries, keys] = &starts();
    let [k, v] = &[k, v].map(paged);
    flash_attn_varlen_paged_windowed(
        q,
        k,
        v,
        queries,
        keys,
        pages,
        spans,
        70,
        95,
        SCALE,
        before,
        Some(0),
        PAGE_LEN,
        None,
    )
}

#[test]
fn pages_and_spans_match_the_host() {
    let qkv = &sequences();
    let pages = Tensor::new(&PAGES, &gpu()).unwrap();
    check_sequences(|_| Reference::causal(), qkv, attend_to_pages(qkv, &pages, None, None));

    // Some spans are empty or backwards, and some reach beyond their sequence or beyond a block of queries.
    let spans = [[[2, 39], [0, 0]], [[0, 5], [4, 1]], [[i32::MIN, 30], [60, i32::MAX]], [[0, 9], [-5, 1]]];
    let unsigned_pages = Tensor::new(&PAGES.map(|row| row.map(|page| page as u32)), &gpu()).unwrap();
    let found = attend_to_pages(qkv, &unsigned_pages, Some(&Tensor::new(&spans, &gpu()).unwrap()), Some(4));
    check_sequences(
        |number| Reference { before: Some(4), spans: spans[number].into(), ..Reference::causal() },
        qkv,
        found,
    );
}

#[test]
fn a_page_or_a_sequence_that_does_not_exist_fails_the_read() {
    let qkv @ [q, k, v] = &sequences();
    let read = |result: Result<Tensor>| result.unwrap().to_device(&Device::Cpu);
    for bad in [7, -1] {
        let mut pages = PAGES;
        pages[2][1] = bad;
        fails_with(read(attend_to_pages(qkv, &Tensor::new(&pages, &gpu()).unwrap(), None, None)), "does not exist");
    }
    let too_few_pages = Tensor::new(&PAGES.map(|row| [row[0], row[1]]), &gpu()).unwrap();
    fails_with(read(attend_to_pages(qkv, &too_few_pages, None, None)), "a sequence ended");

    let too_long = &Tensor::new(&[0u32, 141], &gpu()).unwrap();
    fails_with(read(flash_attn_varlen(q, k, v, too_long, too_long, 141, 141, SCALE, true)), "a sequence ended");
}

#[test]
fn bad_tensors_are_refused() {
    for queries in [1, 2] {
        let [q, k, v] = &batch(queries, 3, 16, DType::F16);
        let run = |q: &Tensor, k: &Tensor, v: &Tensor| flash_attn(q, k, v, SCALE, true);
        let [cpu_q, cpu_k] = &[q, k].map(|x| x.to_device(&Device::Cpu).unwrap());
        fails_with(run(cpu_q, cpu_k, cpu_k), "must be on a GPU");
        fails_with(run(q, cpu_k, v), "device mismatch");
        fails_with(run(q, k, &v.to_dtype(DType::F32).unwrap()), "must all be f16");
        fails_with(run(&q.narrow(2, 0, 3).unwrap(), k, v), "whose heads divide");
        fails_with(run(q, &k.i(0).unwrap(), v), "[batch, tokens, heads, width]");
        fails_with(flash_attn(q, k, v, f32::NAN, true), "must be finite");
        fails_with(flash_attn_alibi(q, k, v, &slopes().i(1..).unwrap(), SCALE, true), "alibi_slopes must be [4]");
        let cpu_slopes = &slopes().to_device(&Device::Cpu).unwrap();
        fails_with(flash_attn_alibi(q, k, v, cpu_slopes, SCALE, true), "must be on the GPU");
        let [q, k, v] = &batch(queries, 1, 520, DType::F16);
        fails_with(run(q, k, v), "from 1 to 512");
    }

    let [q, k, v] = &sequences();
    let [queries, keys] = &starts();
    let run = |q: &Tensor, keys: &Tensor| flash_attn_varlen(q, k, v, queries, keys, 70, 95, SCALE, true);
    fails_with(run(&q.unsqueeze(0).unwrap(), keys), "[tokens, heads, width]");
    fails_with(run(q, &keys.i(1..).unwrap()), "seqlens_k must be [5]");

    let pages = &Tensor::new(&PAGES, &gpu()).unwrap();
    let cache = &k.reshape((7, 20, 2, 16)).unwrap();
    let run = |pages, len| {
        flash_attn_varlen_paged_windowed(
            q, cache, cache, queries, keys, pages, None, 70, 95, SCALE, None, None, len, None,
        )
    };
    fails_with(run(pages, 32), "[pages, 32, heads, width]");
    fails_with(run(pages, 20), "a multiple of 16");
    fails_with(run(keys, 20), "block_table must be [4, ");
}

#[test]
fn emulated_decoding_takes_one_launch_and_copies_nothing() {
    let Some(kernels) = Child::new("decoding").count(|| {
        let qkv @ [q, k, v] = &batch(1, 100, 64, DType::BF16);
        let reference = Reference { before: Some(90), ..Reference::causal() };
        check_batch(&reference, qkv, flash_attn_windowed(q, k, v, SCALE, Some(90), Some(0)));
    }) else {
        return;
    };
    assert_eq!(kernels.iter().map(|kernel| kernel.launches).sum::<u64>(), 1, "{kernels:#?}");
}
