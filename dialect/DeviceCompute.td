// The compute ops of the device dialect.
