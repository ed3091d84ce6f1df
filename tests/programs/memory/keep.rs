// Holds 100 MB in small vectors.

#[inline(never)]
fn keep() -> Vec<Vec<u8>> {
    (0..25000).map(|_| vec![1u8; 4000]).collect()
}

fn main() {
    let kept = keep();
    println!("{}", kept.len());
}
