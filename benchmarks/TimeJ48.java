import weka.classifiers.Evaluation;
import weka.classifiers.trees.J48;
import weka.core.Instances;
import weka.core.converters.ConverterUtils.DataSource;

/** Arguments: training file, test file, most runs, seconds. Prints the fit times, the test accuracy and the tree. */
public class TimeJ48 {
    static Instances read(String path) throws Exception {
        Instances rows = DataSource.read(path);
        rows.setClassIndex(rows.numAttributes() - 1);
        return rows;
    }

    public static void main(String[] args) throws Exception {
        Instances train = read(args[0]), test = read(args[1]);
        J48 tree = new J48();
        tree.buildClassifier(new Instances(train, 0, Math.min(5000, train.numInstances()))); // warms the JIT up
        double spent = 0, seconds = 0;
        for (int run = 0; run < Integer.parseInt(args[2]) && spent + seconds <= Double.parseDouble(args[3]); run++) {
            long start = System.nanoTime();
            tree.buildClassifier(train);
            seconds = (System.nanoTime() - start) / 1e9;
            spent += seconds;
            System.out.print(seconds + " ");
        }
        Evaluation evaluation = new Evaluation(train);
        evaluation.evaluateModel(tree, test);
        System.out.println("\n" + evaluation.pctCorrect() / 100 + "\n" + tree);
    }
}
