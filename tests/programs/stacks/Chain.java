/** Run with -XX:-Inline, so that each of these is a frame. */
public class Chain {
    static long leaf(long x) {
        for (int i = 0; i < 20000; i++) x = x * 6364136223846793005L + (x >>> 7);
        return x;
    }

    static long middle(long x) {
        return leaf(x) + 1;
    }

    static long outer(long x) {
        return middle(x) + 1;
    }

    public static void main(String[] arguments) {
        long total = 0;
        for (int i = 0; i < 30000; i++) total = outer(total);
        System.out.println(total);
    }
}
