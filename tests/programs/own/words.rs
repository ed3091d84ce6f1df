use std::collections::BTreeSet;

#[inline(never)]
fn count_words(count: usize) -> usize {
    (0..count).map(|i| format!("word {}", i % 1000)).collect::<BTreeSet<_>>().len()
}

fn main() {
    println!("{}", count_words(500_000));
}
