import java.io.File;
import java.io.IOException;
import org.apache.avro.compiler.specific.SpecificCompiler;

/** Generates Avro's classes: FOLDER SCHEMA... */
public final class CompileAvro {
    public static void main(String[] arguments) throws IOException {
        for (int i = 1; i < arguments.length; i++) {
            SpecificCompiler.compileSchema(new File(arguments[i]), new File(arguments[0]));
        }
    }
}
