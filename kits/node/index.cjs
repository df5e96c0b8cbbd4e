// The code is CommonJS behind ES modules, so that Jest can load it without --experimental-vm-modules.
const { errors } = require("./lib/control.cjs");
const { withCluster } = require("./lib/fixture.cjs");

module.exports = { ...errors, withCluster };
