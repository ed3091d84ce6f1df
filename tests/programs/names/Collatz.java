public class Collatz {
    static int steps(long n) {
        int steps = 0;
        for (; n != 1; steps++)
            n = n % 2 == 0 ? n / 2 : 3 * n + 1;
        return steps;
    }

    public static void main(String[] arguments) {
        long sum = 0;
        for (int n = 1; n < 3000000; n++)
            sum += steps(n);
        System.out.println(sum);
    }
}
