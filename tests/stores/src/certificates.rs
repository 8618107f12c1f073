use std::path::Path;

use crate::postgres::unprivileged;

/// Writes a `.crt` and a `.key` for each of `root`, `server`, which `root` vouches for at
/// 127.0.0.1, and `stranger`, a root that vouches for nothing.
pub fn make_certificates(directory: &Path) {
    let certify = |name: &str, more: &str| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 \
             -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
        );
        let mut openssl = unprivileged("openssl", directory);
        let output = openssl.args(arguments.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    certify("root", "");
    certify("stranger", "");
    certify(
        "server",
        "-CA root.crt -CAkey root.key -addext subjectAltName=IP:127.0.0.1 \
         -addext basicConstraints=critical,CA:FALSE",
    );
}
